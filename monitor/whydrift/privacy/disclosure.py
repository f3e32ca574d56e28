"""Finds the fields that give a sensitive one away, as `total` and `tax` give `net`.

It looks for sums, for products (with a factor for each category, as with a tax rate), and for a
category that settles the secret. One field of each such relation is hidden, until none is left.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from whydrift.data.arrays import Bools, Floats
from whydrift.data.batch import Batch, Column
from whydrift.data.schema import Schema
from whydrift.data.values import as_labels, usable_numbers

# A number is given away if it is found to within this part of its spread, allowing for rounding,
_TOLERANCE = 0.01
# in this share of the rows, which allows for broken ones.
_MOSTLY = 0.8
# With fewer rows than this for each term, a fit is exact by chance.
_ROWS_A_TERM = 5
_MOST_FACTORS = 30
_FEWEST_ROWS = 20


def telltales(schema: Schema, rows: Batch, shows: Callable[[str], bool]) -> list[str]:
    """The shown fields that must be hidden as well."""

    def column(name: str) -> Column:
        return rows.columns.get(name, Column())

    display = [name for name, role in schema.roles.items() if role.kind == "display"]
    numbers = {n: usable_numbers(column(n), len(rows))[0] for n in schema.numeric + display}
    labels = {name: as_labels(column(name), len(rows)) for name in schema.vocabularies}
    found: list[str] = []

    def visible(name: str) -> bool:
        return shows(name) and name not in found

    for secret in (name for name in [*schema.numeric, *labels] if not shows(name)):
        values = as_labels(column(secret), len(rows))
        found += [name for name in labels if visible(name) and _settles(labels[name], values)]
        while secret in numbers:
            terms = {name: each for name, each in numbers.items() if visible(name)}
            groups = [each for name, each in labels.items() if visible(name)]
            if (telltale := _main_term(numbers[secret], terms, groups)) is None:
                break
            found.append(telltale)
    return found


def _settles(shown: list[str | None], secret: list[str | None]) -> bool:
    """Whether rows that share a shown value share the secret too, its commonest value aside."""
    usual = Counter(secret).most_common(1)[0][0]
    groups: dict[str, Counter[str | None]] = defaultdict(Counter)
    for label, value in zip(shown, secret, strict=True):
        if label is not None and value is not None:
            groups[label][value] += 1
    telling = sum(value not in (usual, None) for value in secret)
    settled = sum(
        count
        for values in groups.values()
        for value, count in values.items()
        if value != usual and count > 1 and count >= 0.99 * values.total()
    )
    return telling >= _FEWEST_ROWS and settled >= _MOSTLY * telling


def _main_term(
    secret: Floats, terms: dict[str, Floats], groups: list[list[str | None]]
) -> str | None:
    """The term that counts most in a sum or a product that gives the secret, if there is one."""
    known = ~np.isnan(secret)
    if known.sum() < _FEWEST_ROWS:
        return None
    factors = [
        np.array([label == value for label in group], float)
        for group in groups
        if len(values := set(group)) <= _MOST_FACTORS
        for value in values
    ]
    with np.errstate(divide="ignore", invalid="ignore"):
        for scale in (np.positive, _log_size):
            target = scale(secret)
            scaled = {name: scale(values) for name, values in terms.items()}
            if name := _exact_fit(target, scaled, factors):
                return name
    return None


def _log_size(values: Floats) -> Floats:
    return np.asarray(np.log(np.abs(values)))


def _exact_fit(target: Floats, terms: dict[str, Floats], factors: list[Floats]) -> str | None:
    known = np.isfinite(target)
    if known.sum() < _FEWEST_ROWS:
        return None
    # A secret that is mostly 0 would be "found" by always saying 0.
    distance = np.abs(target - np.median(target[known]))
    known &= distance > 0
    room = int(known.sum()) // _ROWS_A_TERM
    names = [name for name, values in terms.items() if np.isfinite(values[known]).any()]
    if known.sum() < _FEWEST_ROWS or not names:
        return None
    y, tolerance = target[known], _TOLERANCE * np.median(distance[known])
    x = np.array([_standard(terms[name][known]) for name in names])
    closest = np.argsort(-np.abs(x @ _standard(y)), kind="stable")[:room]
    extra = [factor[known] for factor in factors] if len(closest) + len(factors) <= room else []
    design = np.array([*x[closest], *extra, np.ones(len(y))]).T
    y = y - np.median(y)
    # Start clear of wild values, then fit again to the rows that fit best.
    size = np.abs(design).max(axis=1) + np.abs(_standard(y))
    used: Bools = size <= np.quantile(size, _MOSTLY)
    for _ in range(4):
        weights = np.linalg.lstsq(design[used], y[used])[0]
        error = np.abs(design @ weights - y)
        used = error <= np.quantile(error, _MOSTLY)
    pull = np.abs(weights[: len(closest)])
    if error[used].max() > tolerance or pull.max() <= tolerance:
        return None
    return names[int(closest[pull.argmax()])]


def _standard(values: Floats) -> Floats:
    """Robustly centred and scaled. A gap is taken as 0, which is what it adds to a sum."""
    values = np.where(np.isfinite(values), values, 0)
    centred = values - np.median(values)
    return np.asarray(centred / (np.median(np.abs(centred)) or np.abs(centred).max() or 1))
