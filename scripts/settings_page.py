"""Prints docs/settings.md from the declarations of the settings."""

from collections.abc import Iterable

from lpath_stream.cli.commands.table import COMMANDS, COMMON_OPTIONS
from lpath_stream.kafka.settings import CONNECTION
from lpath_stream.settings.options import Option

INTRODUCTION = """# Settings

<!-- Written by scripts/settings_page.py. Change a setting where it is declared. -->

Each name here is a key of the config file and a keyword in [Python](python.md). `batch_size` is also the flag
`--batch-size` and the variable `LPATH_BATCH_SIZE`. [Commands](commands.md#settings) says which of them wins."""


def kind_of_value(option: Option) -> str:
    if option.secret:
        return "a secret, with no flag"
    return option.metavar or f"true or false (default: {str(option.default).lower()})"


def table(title: str, options: Iterable[Option]) -> str:
    rows = [f"| `{option.name}` | {kind_of_value(option)} | {option.description} |" for option in options]
    return "\n".join([f"## {title}", "", "| setting | value | meaning |", "| --- | --- | --- |", *rows])


def page() -> str:
    parts = [INTRODUCTION]
    for command in COMMANDS.values():
        shared = COMMANDS[command.like].options if command.like else CONNECTION
        parts.append(table(command.name, [option for option in command.options if option not in shared]))
        where = f"of [{command.like}](#{command.like})" if command.like else "for [reaching Kafka](#reaching-kafka)"
        parts += [f"It also takes the settings {where}."] * (shared[0] in command.options)
    return "\n\n".join([*parts, table("Reaching Kafka", CONNECTION), table("Every command", COMMON_OPTIONS)])


if __name__ == "__main__":
    print(page())
