"""Runs a command, and turns what goes wrong into a message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from lpath_stream.cli.commands.table import COMMANDS
from lpath_stream.cli.settings.parser import build_parser
from lpath_stream.cli.settings.precedence import settle, unknown_variables
from lpath_stream.errors import LPathError, UsageError, naming_missing_packages

FAILED, WRONG_CALL, INTERRUPTED, READER_LEFT = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(arguments)
    flags.config = flags.config or flags.leading_config
    command = COMMANDS[flags.command]
    try:
        settings = settle(command, flags, os.environ)
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return WRONG_CALL

    # Imported late, so that --help is instant.
    from lpath_stream.cli.logging_setup import set_up_logging, wants_json
    from lpath_stream.common.loggers import get_logger

    log = get_logger(__name__)
    as_json = wants_json(settings.log_format) and command.name != "demo"  # the demo is for a person to read
    set_up_logging(settings.log_level, as_json)
    for warning in unknown_variables(os.environ):
        log.warning(warning)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path or a key may hold what the locale can't spell
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with naming_missing_packages():
            return int(getattr(import_module(f"lpath_stream.cli.commands.{command.module}"), command.name)(settings))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except (LPathError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError):
            message += ". Check the path, its permissions and the free space."
        if as_json:
            log.error(message)
        else:
            print(f"error: {message}", file=sys.stderr)
        return WRONG_CALL if isinstance(error, UsageError) else FAILED
    except Exception:
        log.exception("lpath-stream failed unexpectedly; please report this")
        return FAILED
