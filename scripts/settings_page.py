"""Prints docs/reference/settings.md from the declarations of the settings."""

from collections.abc import Mapping, Sequence

from lpath_stream.cli.commands.table import COMMANDS, COMMON_OPTIONS, NETWORK
from lpath_stream.inputs.messages.settings import MESSAGES
from lpath_stream.kafka.settings import CONNECTION
from lpath_stream.settings.commands import FROM_TOPIC, LOG
from lpath_stream.settings.options import Option

INTRODUCTION = """# Settings

<!-- Written by scripts/settings_page.py. Change a setting where it is declared. -->

Each name here is a key of the config file and a keyword in [Python](python.md). `batch_size` is also the flag
`--batch-size` and the variable `LPATH_BATCH_SIZE`. [Commands](commands.md#settings) says which of them wins."""

# The settings that several commands share. A table that includes another one comes before it.
SHARED: dict[str, Sequence[Option]] = {
    "Reading a log": LOG,
    "Reading images from a topic": FROM_TOPIC,
    "Input messages": MESSAGES,
    "Scoring images": NETWORK,
    "Reaching Kafka": CONNECTION,
}


def kind_of_value(option: Option) -> str:
    if option.secret:
        return "a secret, with no flag"
    return option.metavar or f"true or false (default: {str(option.default).lower()})"


def row(option: Option) -> str:
    return f"| `{option.name}` | {kind_of_value(option)} | {option.description} |"


def link_to(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def section(title: str, options: Sequence[Option], shared: Mapping[str, Sequence[Option]]) -> str:
    """Lists the options, but gives a link in the place of each shared table that they include whole."""
    rows, links = [row(option) for option in options], []
    for shared_title, shared_options in shared.items():
        shared_rows = {row(option) for option in shared_options}
        if shared_title != title and shared_rows <= set(rows):
            rows = [text for text in rows if text not in shared_rows]
            links.append(link_to(shared_title))
    parts = [f"## {title}"]
    if rows:
        parts.append("\n".join(["| setting | value | meaning |", "| --- | --- | --- |", *rows]))
    if links:
        parts.append(f"It also takes these settings: {', '.join(links)}.")
    return "\n\n".join(parts)


def page() -> str:
    sections = []
    for command in COMMANDS.values():
        shared = {command.like: COMMANDS[command.like].options} if command.like else SHARED
        sections.append(section(command.name, command.options, shared))
    sections += [section(title, options, SHARED) for title, options in SHARED.items()]
    return "\n\n".join([INTRODUCTION, *sections, section("Every command", COMMON_OPTIONS, {})])


if __name__ == "__main__":
    print(page())
