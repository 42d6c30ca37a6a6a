"""Structured logs over the standard `logging` tree, which is the host program's to configure."""

import logging


class Log:
    """Imports structlog only once somebody listens. Never pass it a configuration value."""

    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(name)

    def debug(self, event: str, **fields: object) -> None:
        self._emit(logging.DEBUG, event, fields)

    def info(self, event: str, **fields: object) -> None:
        self._emit(logging.INFO, event, fields)

    def _emit(self, level: int, event: str, fields: dict[str, object]) -> None:
        if not self._logger.isEnabledFor(level):
            return
        import structlog

        # Unconfigured structlog prints to stdout, so a standard logger is wrapped instead.
        renderer = structlog.processors.LogfmtRenderer(key_order=["event"])
        logger = structlog.wrap_logger(self._logger, [renderer], structlog.stdlib.BoundLogger)
        logger.log(level, event, **fields)
