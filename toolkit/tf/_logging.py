"""The logger that scripts silence. The toolkit reports through warnings and exceptions instead."""

import logging


def get_logger() -> logging.Logger:
    """The standard library's logger named "toolkit"."""
    return logging.getLogger("toolkit")
