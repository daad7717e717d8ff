"""Tools for testing models: loss baselines, a recorder of step losses, and a gradient check."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.testing.gradients import check_gradients
    from toolkit.testing.losses import check_losses
    from toolkit.testing.plugin import LossRegression
    from toolkit.testing.recorder import StepLosses

__all__ = ["LossRegression", "StepLosses", "check_gradients", "check_losses"]

# pytest imports this package at every start, for the plugin, so it loads nothing until asked.
_HOMES = {
    "LossRegression": "plugin",
    "StepLosses": "recorder",
    "check_gradients": "gradients",
    "check_losses": "losses",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
