"""Settles each setting: its flag, then its LPATH_ variable, then the config file, then its default."""

import tomllib
from argparse import Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lpath_stream.cli.commands.table import COMMANDS, Command, options_of
from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.inputs.sources.settings import is_topic
from lpath_stream.settings.options import Option, read_text, with_secrets

EVERY_OPTION = {name: option for command in COMMANDS.values() for name, option in options_of(command).items()}


class Settings(Namespace):
    """Holds every setting of a command as an attribute."""

    given: dict[str, Any]  # without the defaults
    flagged: set[str]  # those that were given as flags

    def keywords(self, options: Iterable[Option]) -> dict[str, Any]:
        return {option.name: self.given[option.name] for option in options if option.name in self.given}


def settle(command: Command, flags: Namespace, environment: Mapping[str, str]) -> Settings:
    options = options_of(command)

    def choose(option: Option, file: dict[str, tuple[Any, str]]) -> Any:
        if (flag := getattr(flags, option.name)) is not None:
            if option.secret:
                raise UsageError(
                    f"Other users can read a command line. Set {option.variable}, or give {option.flag}-file."
                )
            return option.checked(flag, option.flag)
        if command.name == "send" and option.name == "dead_letters":  # it says what to do, so only a flag counts
            return None
        if option in command.for_topics and not is_topic(flags.source):  # a shared file may name the worker's secrets
            return None
        if variable := environment.get(option.variable):  # templates leave unset ones empty
            return option.checked(variable, option.variable)
        if option.name in file:
            return option.checked(*file[option.name])
        if option.required:
            raise UsageError(
                f"{command.name} needs {option.flag} {option.metavar}. "
                f"It may also come from {option.variable}, or from `{option.name}` in the config file."
            )
        return None

    takes_both = command.name in ("replay", "erase") and flags.topic
    if getattr(flags, "log_dir", None) and flags.topic and not takes_both:
        raise UsageError(f"{command.name} takes a LOG_DIR or --topic, not both.")
    config = choose(options["config"], {})
    file = _read_config(config, command) if config else {}
    given = {name: value for name, option in options.items() if (value := choose(option, file)) is not None}
    if getattr(flags, "log_dir", None) and not takes_both:  # only a flag counts: a shared config file may name a topic
        given.pop("topic", None)
    defaults = {name: option.default for name, option in options.items()}
    flagged = {name for name in options if getattr(flags, name) is not None}
    return Settings(**vars(flags) | defaults | with_secrets(options.values(), given), given=given, flagged=flagged)


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """Returns a warning for each LPATH_ variable that is not a setting.

    It is not an error, since Kubernetes sets LPATH_STREAM_PORT and more for a service named lpath-stream.
    """
    known = {option.variable for option in EVERY_OPTION.values()}
    return [
        f"Ignoring {name}, which is no setting.{did_you_mean(name, known)}"
        for name in sorted(environment)
        if name.startswith("LPATH_") and name not in known
    ]


def _read_config(path: Path, command: Command) -> dict[str, tuple[Any, str]]:
    """Returns each value, and where it was set.

    A top-level key serves every command; a [command] table overrides it.
    """
    try:
        document = tomllib.loads(read_text(path))
    except OSError as error:
        raise UsageError(f"The config file {str(path)!r} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"The config file {str(path)!r} is not UTF-8. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"The config file {str(path)!r} is not valid TOML: {error}. "
            "Put text in quotes, and a path with backslashes in single quotes."
        ) from error
    names = [name for name, value in document.items() if isinstance(value, dict) and name not in ("field", "where")]
    tables = {name: document.pop(name) for name in names}
    values = _checked(document, EVERY_OPTION, str(path))
    for name, table in sorted(tables.items(), key=lambda item: item[0] == command.name):  # its own table wins
        if name not in COMMANDS:
            hint = (
                did_you_mean(name, [*COMMANDS, "field"]) or f" Tables are named after commands: {', '.join(COMMANDS)}."
            )
            raise UsageError(f"Unknown table [{name}] in {path}.{hint}")
        in_table = _checked(table, options_of(COMMANDS[name]), f"[{name}] of {path}")
        if name in (command.name, command.like):
            values |= in_table
    return values


def _checked(table: dict[str, Any], known: Mapping[str, Option], where: str) -> dict[str, tuple[Any, str]]:
    allowed = [name for name in known if name != "config"]
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in allowed:
            hint = did_you_mean(name.lower(), allowed) or " The keys are the flags that --help lists."
            raise UsageError(f"Unknown key {key!r} in {where}.{hint}")
        if name in values:
            raise UsageError(f"The key {name!r} is set twice in {where}. Remove one.")
        values[name] = (value, f"`{key}` in {where}")
    return values
