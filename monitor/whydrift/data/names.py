"""Matching field names. Configs, file headers and streams spell the same name differently."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from unicodedata import normalize


@lru_cache(maxsize=16_384)
def folded(name: str) -> str:
    """Names that fold alike are the same name. Case, spacing and a list's `[]` don't count.

    >>> folded(" Order . Net Weight"), folded("items[].Card")
    ('order.net_weight', 'items.card')
    """
    steps = normalize("NFC", name).casefold().replace("[]", "").split(".")
    return ".".join("_".join(step.split()) for step in steps)


def covers(names: Iterable[str], field: str) -> bool:
    """Whether `field` is one of `names`, or lies inside one."""
    return any(f"{folded(field)}.".startswith(f"{folded(name)}.") for name in names)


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
    return {name: spelling for name, spelling in matched.items() if spelling != name}
