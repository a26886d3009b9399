"""The argument parser, built from the table of commands. It only splits; `precedence` checks the values."""

import argparse
from typing import Any

from lpath_stream import __version__
from lpath_stream.cli.commands.table import COMMANDS, Command, options_of
from lpath_stream.settings import parsers as kind
from lpath_stream.settings.options import Option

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
        subparser = commands.add_parser(
            command.name,
            help=command.help,
            description=command.help,
            usage=_usage(command),
            epilog=SETTINGS_NOTE,
            allow_abbrev=False,
        )
        for argument, help in command.arguments.items():
            name = argument.removesuffix("?")
            subparser.add_argument(
                name,
                type={"log_dir": kind.place, "source": kind.source}.get(name, kind.path),
                metavar=name.upper(),
                nargs="?" if name != argument else None,
                help=help,
            )
        options = options_of(command).values()
        titles = dict.fromkeys(option.section for option in options)
        sections = {title: subparser.add_argument_group(title) if title else subparser for title in titles}
        for option in options:
            sections[option.section].add_argument(option.flag, **_argparse_keywords(option))
    return parser


def _usage(command: Command) -> str:
    arguments = [f"[{name[:-1].upper()}]" if name.endswith("?") else name.upper() for name in command.arguments]
    required = [f"{option.flag} {option.metavar}" for option in command.options if option.required]
    return " ".join(["%(prog)s", *arguments, *required, "[options]"])


def _argparse_keywords(option: Option) -> dict[str, Any]:
    if option.secret:  # known only to be refused, since argparse would print an unknown flag's value
        return {"help": argparse.SUPPRESS}
    if option.parse is kind.yes_or_no:
        return {"action": argparse.BooleanOptionalAction, "help": option.description}
    if option.parse in (
        kind.texts,
        kind.named_paths,
        kind.conditions,
    ):  # one value a flag, so that an argument may follow it
        return {"action": "append", "metavar": option.metavar, "help": f"{option.description}; may be repeated"}
    repeating = {"action": "extend", "nargs": "+"} if option.repeatable else {}
    return {"metavar": option.metavar, "help": option.description, **repeating}
