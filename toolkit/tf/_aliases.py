"""Makes `import toolkit.tf.keras.layers` give `toolkit.layers` itself, rather than a second copy of it."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AliasImporter(MetaPathFinder, Loader):
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.aliases = aliases

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for alias, home in self.aliases.items():
            if f"{fullname}.".startswith(f"{alias}."):
                real = home + fullname.removeprefix(alias)
                if real in sys.modules or importlib.util.find_spec(real):
                    return ModuleSpec(fullname, self, loader_state=real)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
