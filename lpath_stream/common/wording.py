"""Formats numbers and untrusted text for people to read."""


def plain(value: object) -> str:
    """Escapes unprintable characters, so that the text can't control a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    """Formats a duration in the largest unit of which it has two or more."""
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    name, size = next((unit for unit in units.items() if seconds >= 2 * unit[1]), ("second", 1))
    return count(round(seconds / size), name)
