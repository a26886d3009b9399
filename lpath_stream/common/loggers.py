"""Loggers that hand their events to `logging`, so that a program that embeds us decides where they go."""

import logging

import structlog


def get_logger(name: str) -> structlog.stdlib.BoundLogger:
    processors = [structlog.stdlib.filter_by_level, structlog.stdlib.render_to_log_kwargs]
    return structlog.stdlib.BoundLogger(logging.getLogger(name), processors, {})
