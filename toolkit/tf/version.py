"""The toolkit's own version."""

from toolkit import __version__

__all__ = ["VERSION"]

VERSION = __version__
