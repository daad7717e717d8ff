"""TensorFlow 1's spelling of `tf.get_logger()`."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from toolkit.tf._logging import get_logger

__all__ = ["DEBUG", "ERROR", "FATAL", "INFO", "WARN", "error", "get_verbosity", "info", "set_verbosity", "warning"]

_logger = get_logger()
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
info, warning, error = _logger.info, _logger.warning, _logger.error
