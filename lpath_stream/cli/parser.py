"""The argument parser, built from the table of commands. It only splits; `settings` checks the values."""

import argparse

from lpath_stream import __version__
from lpath_stream.cli import options as kind
from lpath_stream.cli.commands import COMMANDS, options_of
from lpath_stream.cli.options import Option

SETTINGS_NOTE = "A flag such as --log-level can also be set as LPATH_LOG_LEVEL, or as log_level in the --config file."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lpath-stream",
        description="A streaming out-of-distribution monitor for image pipelines.",
        epilog="To see it work: lpath-stream demo",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lpath-stream {__version__}")
    parser.add_argument("--config", dest="leading_config", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for command in COMMANDS.values():
        # An abbreviation that works today would break when a later release adds a flag.
        own = commands.add_parser(
            command.name,
            help=command.help,
            description=command.help,
            epilog=SETTINGS_NOTE,
            allow_abbrev=False,
        )
        for argument, help in command.arguments.items():
            name = argument.removesuffix("?")
            own.add_argument(
                name,
                type=kind.place if name == "log_dir" else kind.path,
                metavar=name.upper(),
                nargs="?" if name != argument else None,
                help=help,
            )
        for option in options_of(command).values():
            _add_option(own, option)
    return parser


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    if option.secret:  # known only to be refused, since argparse would print an unknown flag's value
        parser.add_argument(option.flag, help=argparse.SUPPRESS)
        return
    if option.parse is kind.yes_or_no:
        parser.add_argument(option.flag, action=argparse.BooleanOptionalAction, help=option.help)
        return
    note = (
        " (required)" if option.required else "" if option.default is None else f" (default: {_shown(option.default)})"
    )
    if option.repeatable:
        parser.add_argument(option.flag, action="extend", nargs="+", metavar=option.metavar, help=option.help + note)
    else:
        parser.add_argument(option.flag, metavar=option.metavar, help=option.help + note)


def _shown(default: object) -> str:
    return f"{default:g}" if isinstance(default, float) else str(default)
