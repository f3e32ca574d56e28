"""The decimals and dates of Kafka Connect and Debezium, which travel as bytes and as days."""

from base64 import b64decode
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
DATES = ("io.debezium.time.Date", "org.apache.kafka.connect.data.Date")
NOT_A_DECIMAL = "not a decimal"

# Far past what a float holds. Arithmetic on more could take minutes.
_MOST_BYTES = _MOST_SCALE = 1000
_EPOCH = date(1970, 1, 1)
_NESTED = ("struct", "array", "map")


def decimal_of(unscaled: bytes, scale: int) -> int | float | str:
    r"""From a big-endian two's complement. A whole number stays exact, since it may be an id.

    >>> decimal_of(b"\x04\xe2", 2), decimal_of(b"\xff", -3), decimal_of(b"\x01", 10**9)
    (12.5, -1000, 'not a decimal')
    """
    if len(unscaled) > _MOST_BYTES or abs(scale) > _MOST_SCALE:
        return NOT_A_DECIMAL
    whole = int.from_bytes(unscaled, signed=True)
    try:
        number: int | float = whole / 10**scale if scale > 0 else whole * 10**-scale
    except OverflowError:
        return NOT_A_DECIMAL
    return number


@lru_cache(4096)
def date_of(days: int) -> str:
    """ISO 8601, or the digits of a number that no calendar has.

    >>> date_of(19753), date_of(1706696100)
    ('2024-01-31', '1706696100')
    """
    try:
        return (_EPOCH + timedelta(days)).isoformat()
    except OverflowError:
        return str(days)


def may_need_converting(text: bytes) -> bool:
    """Whether JSON may name one of the types above. A regular expression is six times slower."""
    return b'Decimal"' in text or b'.Date"' in text


def converted(value: Any, schema: Any) -> Any:
    """A value that Connect's JsonConverter wrote, given the schema that it wrote beside it.

    What does not fit its schema stays as it is. Objects are changed in place.
    """
    if value is None or type(schema) is not dict:
        return value
    name = schema.get("name")
    if name in DATES and type(value) is int:
        return date_of(value)
    try:
        if name == DECIMAL and type(value) is str:
            return decimal_of(b64decode(value, validate=True), int(schema["parameters"]["scale"]))
        if name == VARIABLE_DECIMAL:
            return decimal_of(b64decode(value["value"], validate=True), int(value["scale"]))
        if type(value) is list and "items" in schema:
            return [converted(item, schema["items"]) for item in value]
        if type(value) is dict and "values" in schema:
            return {key: converted(item, schema["values"]) for key, item in value.items()}
        if type(value) is dict:
            for field in schema.get("fields", ()):
                # Most fields are plain, and a call for each would double the time.
                if ("name" in field or field["type"] in _NESTED) and field["field"] in value:
                    value[field["field"]] = converted(value[field["field"]], field)
    except (ValueError, TypeError, LookupError, OverflowError):
        return NOT_A_DECIMAL if name == VARIABLE_DECIMAL else value
    return value
