"""`mindspore.log`, over Python's `logging`. As in MindSpore, GLOG_v sets the level: 0 is debug, 2 warning."""

import logging
import os

__all__ = ["critical", "debug", "error", "get_level", "info", "warning"]

_LEVELS = dict(zip("01234", (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)))


def get_level() -> str:
    """The least level that is shown, from "0" to "4"."""
    level = os.environ.get("GLOG_v", "2")
    return level if level in _LEVELS else "2"


_logger = logging.getLogger("mindspore")
_logger.setLevel(_LEVELS[get_level()])
_handler = logging.StreamHandler()
_handler.setFormatter(logging.Formatter("[%(levelname)s] %(filename)s:%(lineno)d %(message)s"))
_logger.addHandler(_handler)
_logger.propagate = False

debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical
