"""Sends every log event to stderr: readable on a terminal, a JSON object a line elsewhere."""

import logging
import sys

import structlog

from lpath_stream.common.wording import plain


def wants_json(log_format: str) -> bool:
    return log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())


def _escaped(logger: object, method: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    """Keeps keys and names from controlling a terminal. Other values are shown by `repr`, which escapes."""
    return {name: plain(value) if isinstance(value, str) else value for name, value in event.items()}


def set_up_logging(level: str, as_json: bool) -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.ExtraAdder(),
        structlog.processors.TimeStamper(fmt="iso" if as_json else "%H:%M:%S", utc=as_json),
    ]
    rendering: list[structlog.typing.Processor]
    if as_json:
        shared.append(structlog.stdlib.add_logger_name)
        rendering = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    else:
        rendering = [
            _escaped,
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), sort_keys=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("lpath_stream").setLevel(level.upper())
    # kafka-python logs each retry as an error, and at DEBUG the images themselves. We report the outcomes.
    logging.getLogger("kafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
