"""One declaration of a setting serves its keyword, its flag, its LPATH_ variable and its config key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from types import SimpleNamespace
from typing import Any, TypeAlias

from lpath_stream.errors import UsageError, did_you_mean
from lpath_stream.settings.parsers import Choice, path, rate, text, yes_or_no
from lpath_stream.settings.text_files import read_secret

# Takes text, a TOML value, or a value that it has itself returned. Its ValueError says what was expected.
Parser: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    name: str
    parse: Parser
    metavar: str
    help: str
    default: Any = None
    required: bool = False
    repeatable: bool = False
    secret: bool = False  # then it has no flag, and no error repeats its value
    section: str = ""  # of --help; the common settings have none

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return f"LPATH_{self.name.upper()}"

    @property
    def description(self) -> str:
        default = f"{self.default:g}" if isinstance(self.default, float) else self.default
        note = (
            " (required)" if self.required else "" if default is None or not self.metavar else f" (default: {default})"
        )
        return self.help + (f": {self.parse}" if isinstance(self.parse, Choice) else "") + note

    def checked(self, value: Any, where: str) -> Any:
        try:
            return self.parse(value)
        except ValueError as error:
            shown = "" if self.secret or "@" in str(value) else f", not {value!r}"  # as in user:password@host
            raise UsageError(f"{where} must be {error}{shown}.") from None


def in_section(section: str, *options: Option) -> tuple[Option, ...]:
    return tuple(replace(option, section=section) for option in options)


def setting(default: Any, parse: Parser, metavar: str, help: str, section: str = "") -> Any:
    """A field of a dataclass, which `options_in` makes an option of."""
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help, "section": section})


def options_in(settings: Any) -> tuple[Option, ...]:
    return tuple(Option(field.name, default=field.default, **field.metadata) for field in fields(settings))


def parse_keywords(function: str, options: Iterable[Option], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """None counts as left out."""
    known = {option.name: option for option in options}
    for name in keywords.keys() - known.keys():
        raise UsageError(f"{function} has no setting {name!r}.{did_you_mean(name, known) or ' See its --help.'}")
    given = {k: known[k].checked(value, f"The setting {k}") for k, value in keywords.items() if value is not None}
    return with_secrets(known.values(), given)


def with_defaults(function: str, options: Sequence[Option], keywords: Mapping[str, Any]) -> SimpleNamespace:
    given = parse_keywords(function, options, keywords)
    for name in {option.name for option in options if option.required} - given.keys():
        raise UsageError(f"{function} needs the setting {name}.")
    return SimpleNamespace(**{option.name: option.default for option in options} | given)


def with_secrets(options: Iterable[Option], given: dict[str, Any]) -> dict[str, Any]:
    """With each secret in the place of the file that holds it."""
    for option in options:
        if option.secret and (file := given.pop(f"{option.name}_file", None)):
            if option.name in given:
                raise UsageError(f"Both {option.variable} and {option.flag}-file are set. Leave one out.")
            content = read_secret(file, f"{option.flag}-file")
            given[option.name] = option.checked(content, f"What {option.flag}-file holds")
    return given


def switch(name: str, help: str, default: bool = False) -> Option:
    return Option(name, yes_or_no, "", help, default)


def secret(name: str, what: str, parse: Parser | None = None) -> tuple[Option, Option]:
    hidden = Option(name, parse or text, "", what, secret=True)
    return hidden, Option(f"{name}_file", path, "FILE", f"holds {what}; or set {hidden.variable}")


DEVICE = Option("device", str, "NAME", "auto, cpu, cuda, cuda:N or mps", "auto")
OTHER_RATE = Option("false_alarm_rate", rate, "R", "use this rate instead of the bundle's")
TOPIC = Option("topic", text, "T", "the topic of images", required=True)
PREFIX = Option("output_prefix", text, "P", "the outputs are P.alerts and so on (default: the topic)")
