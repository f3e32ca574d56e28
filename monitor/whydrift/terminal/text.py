"""Users' names and values as short text that a terminal will not obey."""

from typing import Any


def printable(text: str) -> str:
    """Control characters, such as escapes and line breaks, are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown(value: Any, width: int = 40) -> str:
    if value is None:
        return "missing"
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    if isinstance(value, float):
        return _number(value)
    text = printable(str(value))
    return text if len(text) <= width else text[: width - 1] + "…"


def _number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def apart(values: list[Any]) -> list[str]:
    """Values to be compared, with as many digits as it takes for different ones to differ."""
    texts = [shown(value) for value in values]
    for digits in range(5, 18):
        if len(set(texts)) == len({repr(value) for value in values}):
            break
        texts = [f"{v:.{digits}g}" if isinstance(v, float) else shown(v) for v in values]
    return texts


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def words(name: str) -> str:
    """One of our own names, such as `wrong_type`, as it is said."""
    return name.replace("_", " ")


def utc(timestamp: str) -> str:
    return f"{timestamp[:10]} {timestamp[11:19]} UTC"
