"""Matching field names. Configs, file headers and streams spell the same name differently."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from unicodedata import normalize

# Columns that whydrift adds for its own use start with a noncharacter, which no text should hold.
_INTERNAL = "\ufdd0"
_DOUBTFUL = f"{_INTERNAL}doubtful "
# A true minus sign, since headers often hold a hyphen.
_MINUS = " − "
KAFKA_TIME = "Kafka's timestamp"


def is_internal(name: str) -> bool:
    return name.startswith(_INTERNAL)


def doubtful(field: str) -> str:
    """The column of a CSV field's cells such as NA, which may be values or may be gaps."""
    return f"{_DOUBTFUL}{field}"


def is_doubtful(name: str) -> bool:
    return name.startswith(_DOUBTFUL)


def breached(rule: str) -> str:
    """The column that is 1 where a tuple breaks this rule."""
    return f"{_INTERNAL}breached {rule}"


def of_model(part: str) -> str:
    """The column of a model's output, version or label, which is kept apart from its inputs."""
    return f"{_INTERNAL}model {part}"


def gap_name(later: str, earlier: str) -> str:
    """The attribute that holds the seconds from one time to another."""
    return f"{later}{_MINUS}{earlier}"


def gap_ends(name: str) -> list[str]:
    """The two times of a gap. Any other name has none."""
    return ends if len(ends := name.split(_MINUS)) == 2 else []


@lru_cache(maxsize=16_384)
def folded(name: str) -> str:
    """Names that fold alike are the same name. Case, spacing and a list's `[]` don't count.

    >>> folded(" Order . Net Weight"), folded("items[].Card")
    ('order.net_weight', 'items.card')
    """
    steps = normalize("NFC", name).casefold().replace("[]", "").split(".")
    return ".".join("_".join(step.split()) for step in steps)


def covers(names: Iterable[str], field: str) -> bool:
    """Whether `field` is one of `names`, lies inside one, or is the gap to such a time."""
    prefixes = tuple(f"{folded(name)}." for name in names)
    return any(f"{folded(each)}.".startswith(prefixes) for each in (field, *gap_ends(field)))


def match_name(name: str, known: Collection[str]) -> str:
    """`name` as `known` spells it, if just one of them is the same name."""
    if name in known:
        return name
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else name


def respellings(names: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each of `names` that `known` spells otherwise, that spelling."""
    spare = set(known) - set(names)
    matched = {name: match_name(name, spare) for name in set(names) - set(known)}
    # In a config `items` stands for `items[]` too, but as columns they are a value and a length.
    return {a: b for a, b in matched.items() if a != b and a.count("[]") == b.count("[]")}
