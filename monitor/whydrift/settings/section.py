"""What every block of a config is made of: a strict model, durations and spans."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|w)"
_LONGEST = timedelta(days=3650)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif match := re.fullmatch(_DURATION, str(value).strip()):
        seconds = float(match[1]) * _UNITS[match[2]]
    else:
        raise ValueError("should be a duration such as 30s, 5m, 24h or 7d")
    if not 0.001 <= seconds <= _LONGEST.total_seconds():
        raise ValueError("should be from 1ms to 3650d")
    return timedelta(seconds=seconds)


def _parse_span(value: Any) -> int | timedelta:
    if count := re.fullmatch(r"(\d{1,15})(\.0)?", str(value).strip().replace("_", "")):
        if int(count[1]) < 1:
            raise ValueError("should be at least 1")
        return int(count[1])
    if isinstance(value, timedelta) or re.fullmatch(_DURATION, str(value).strip()):
        return parse_duration(value)
    raise ValueError("should be a whole number, or a duration such as 30s, 5m or 24h")


def write_span(value: int | timedelta) -> int | str:
    if isinstance(value, int):
        return value
    milliseconds = round(value.total_seconds() * 1000)
    unit = next(u for u in ("d", "h", "m", "s", "ms") if milliseconds % (_UNITS[u] * 1000) == 0)
    return f"{milliseconds // round(_UNITS[unit] * 1000)}{unit}"


_DURATION_SCHEMA = {"type": "string", "pattern": f"^{_DURATION}$"}
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(write_span),
    WithJsonSchema(_DURATION_SCHEMA),
]
Span = Annotated[
    int | timedelta,
    PlainValidator(_parse_span),
    PlainSerializer(write_span),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, _DURATION_SCHEMA]}),
]


class Section(BaseModel):
    """A block of configuration. Unknown keys are errors, and errors never quote a value."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
