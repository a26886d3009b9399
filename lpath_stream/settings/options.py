"""One declaration of a setting serves its keyword, its flag, its LPATH_ variable and its config key."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.settings.parsers import Choice, path, rate, text, yes_or_no

# Takes text, a TOML value, or a value that it has itself returned. Its ValueError says what was expected.
Parser: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    """Declares one setting: its name, parser, help and default."""

    name: str
    parse: Parser
    metavar: str
    help: str
    default: Any = None
    required: bool = False
    repeatable: bool = False
    secret: bool = False  # a secret has no flag, and no error repeats its value
    section: str = ""  # its heading in --help; the common settings have none

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"LPATH_{self.name.upper()}"

    @property
    def description(self) -> str:
        description = f"{self.help}: {self.parse}" if isinstance(self.parse, Choice) else self.help
        if self.required:
            return f"{description} (required)"
        if self.default is None or not self.metavar:
            return description
        default = f"{self.default:g}" if isinstance(self.default, float) else self.default
        return f"{description} (default: {default})"

    def checked(self, value: Any, where: str) -> Any:
        """Parses a value. `where` names the value's origin in the error."""
        try:
            return self.parse(value)
        except ValueError as error:
            shown = "" if self.secret or "@" in str(value) else f", not {value!r}"  # as in user:password@host
            raise UsageError(f"{where} must be {error}{shown}.") from None


def in_section(section: str, *options: Option) -> tuple[Option, ...]:
    return tuple(replace(option, section=section) for option in options)


def setting(default: Any, parse: Parser, metavar: str, help: str, section: str = "") -> Any:
    """Declares a setting as a dataclass field, which `options_in` turns into an `Option`."""
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help, "section": section})


def options_in(settings: Any) -> tuple[Option, ...]:
    return tuple(Option(field.name, default=field.default, **field.metadata) for field in fields(settings))


def parse_keywords(function: str, options: Iterable[Option], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Parses the keywords of a call of `function`. None counts as left out."""
    known = {option.name: option for option in options}
    if unknown := keywords.keys() - known.keys():
        name = min(unknown)
        raise UsageError(f"{function} has no setting {name!r}.{did_you_mean(name, known) or ' See its --help.'}")
    given = {
        name: known[name].checked(value, f"The setting {name}") for name, value in keywords.items() if value is not None
    }
    return with_secrets(known.values(), given)


def with_defaults(function: str, options: Sequence[Option], keywords: Mapping[str, Any]) -> SimpleNamespace:
    """Parses the keywords of a call of `function`, and adds the defaults of those that were left out."""
    given = parse_keywords(function, options, keywords)
    if missing := {option.name for option in options if option.required} - given.keys():
        raise UsageError(f"{function} needs the setting {min(missing)}.")
    return SimpleNamespace(**{option.name: option.default for option in options} | given)


def with_secrets(options: Iterable[Option], given: dict[str, Any]) -> dict[str, Any]:
    """Replaces each NAME_file setting with the secret that its file holds."""
    for option in options:
        if option.secret and (file := given.pop(f"{option.name}_file", None)):
            if option.name in given:
                raise UsageError(f"Both {option.variable} and {option.flag}-file are set. Leave one out.")
            content = read_secret(file, f"{option.flag}-file")
            given[option.name] = option.checked(content, f"What {option.flag}-file holds")
    return given


def read_text(path: Path) -> str:
    """Reads a file as UTF-8, or as the UTF-16 that PowerShell writes."""
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content))


def read_secret(path: Path, setting: str) -> str:
    """Reads a secret from a file. Errors leave out the path, since it may be the secret itself, given by mistake."""
    try:
        secret = read_text(path).rstrip("\r\n")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise UsageError(f"The file of {setting} can't be read: {cause}. Check its path and permissions.") from None
    if not secret:
        raise UsageError(f"The file of {setting} is empty. Put the secret in it.")
    return secret


def switch(name: str, help: str, default: bool = False) -> Option:
    return Option(name, yes_or_no, "", help, default)


def secret(name: str, what: str, parse: Parser | None = None) -> tuple[Option, Option]:
    """Declares a secret, and the NAME_file setting that may supply it instead."""
    hidden = Option(name, parse or text, "", what, secret=True)
    return hidden, Option(f"{name}_file", path, "FILE", f"holds {what}; or set {hidden.variable}")


DEVICE = Option("device", str, "NAME", "auto, cpu, cuda, cuda:N or mps", "auto")
OTHER_RATE = Option("false_alarm_rate", rate, "R", "use this rate instead of the bundle's")
TOPIC = Option("topic", text, "T", "the topic of images", required=True)
PREFIX = Option("output_prefix", text, "P", "the outputs are P.alerts and so on (default: the topic)")
