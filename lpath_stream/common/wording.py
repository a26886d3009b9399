"""Numbers and foreign text in words for people."""


def plain(value: object) -> str:
    """Escaped, so that it can't steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    """In the largest unit of which it is two or more."""
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    name, size = next((unit for unit in units.items() if seconds >= 2 * unit[1]), ("second", 1))
    return count(round(seconds / size), name)
