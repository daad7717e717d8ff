"""The older ways to ask whether there is a GPU."""

from toolkit.tf import config

__all__ = ["gpu_device_name", "is_built_with_cuda", "is_gpu_available"]


def is_gpu_available() -> bool:
    """Whether there is a GPU to run on."""
    return bool(config.list_physical_devices("GPU"))


def gpu_device_name() -> str:
    """The first GPU's name, or an empty string."""
    return "/device:GPU:0" if is_gpu_available() else ""


def is_built_with_cuda() -> bool:
    """Whether a GPU can be used, which here depends on what is installed rather than on a build."""
    return is_gpu_available()
