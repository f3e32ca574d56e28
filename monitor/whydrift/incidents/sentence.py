"""An incident in one sentence: what changed, by how much, where, and since when."""

from collections import Counter

import numpy as np

from whydrift.checks.tuples import Explainer
from whydrift.data.batch import Batch, Column
from whydrift.data.values import as_labels, usable_numbers
from whydrift.drift.baseline import Baseline
from whydrift.drift.verdict import Verdict
from whydrift.events import Moment
from whydrift.formatting import digits, quoted

_WORDS = {
    "low": "is unusually low",
    "high": "is unusually high",
    "under": "is lower than the other attributes imply",
    "over": "is higher than the other attributes imply",
    "misfit": "does not fit the other attributes",
    "missing": "is missing",
    "faulty": "has the wrong type",
    "value": "has one of its usual values",
    "new": "has values that the reference never had",
}


def summarise(
    checker: Explainer,
    rows: Batch,
    baseline: Baseline,
    verdict: Verdict,
    onset: Moment,
    segments: list[str],
) -> str:
    """rows, baseline and verdict are the whole window's, or the worst segment's."""
    reference = checker.reference
    name = reference.schema.attributes[reference.indicators.attribute[verdict.lead]]
    indicator = reference.indicators.kinds[verdict.lead]
    now, before = verdict.share[verdict.lead], baseline.usual.share[verdict.lead]
    change = f"{_WORDS[indicator]} in {_percent(now)} of tuples, against {_percent(before)} before"
    secret = not checker.policy.shows(name)
    if indicator in ("low", "high") and name not in reference.schema.numeric:
        change = "has moved away from the reference's vectors"
    elif indicator in ("low", "high"):
        change = f"has shifted {'up' if (indicator == 'high') == (now > before) else 'down'}"
        change += "" if secret else _quantiles(checker, rows, name)
    elif not secret and indicator in ("new", "value"):
        if indicator == "value":
            change = change.replace(_WORDS[indicator], f"is {_value(checker, verdict.lead)}")
        change += _newcomer(checker, rows, name)
    elif not secret and indicator in ("misfit", "under", "over"):
        change += _pattern(checker, rows, name)

    when = onset.timestamp
    since = f"{when[:10]} {when[11:19]} UTC" if when else f"tuple {onset.tuples_seen:,}"
    where = ""
    if segments and reference.segments:
        more = f" and {len(segments) - 3} more" if len(segments) > 3 else ""
        where = f" where {reference.segments.field} is {', '.join(map(quoted, segments[:3]))}{more}"
    ranked = np.argsort(-verdict.weight, kind="stable")[1:3]
    others = [
        checker.policy.name(reference.schema.attributes[i])
        for i in ranked
        if verdict.weight[i] > 0.2 * verdict.weight.max()
    ]
    also = f"; {' and '.join(others)} changed too" if others else ""
    return f"Since {since}{where}, {checker.policy.name(name)} {change}{also}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 or share == 0 else f"{100 * share:.2g}%"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _quantiles(checker: Explainer, rows: Batch, name: str) -> str:
    levels = {"median": 0.5, "upper quartile": 0.75, "lower quartile": 0.25}
    levels |= {"95th percentile": 0.95, "5th percentile": 0.05}
    found = []
    for side in (rows, checker.reference.rows):
        numbers = usable_numbers(side.columns.get(name, Column()), len(side))[0]
        if np.isnan(numbers).all():
            return ""
        found.append(np.nanquantile(numbers, list(levels.values())))
    # The median is the easiest to picture, so the others must have moved clearly more.
    best = int((np.abs(found[0] - found[1]) * [1, 0.6, 0.6, 0.3, 0.3]).argmax())
    now, before = (_number(side[best]) for side in found)
    return f": its {list(levels)[best]} is {now}, against {before} before"


def _value(checker: Explainer, indicator: int) -> str:
    indicators, schema = checker.reference.indicators, checker.reference.schema
    labels = schema.vocabularies[schema.attributes[indicators.attribute[indicator]]]
    return quoted(labels[int(indicators.bounds[indicator])])


def _newcomer(checker: Explainer, rows: Batch, name: str) -> str:
    counts = Counter(as_labels(rows.columns.get(name, Column()), len(rows)))
    new = counts.keys() - {None, *checker.reference.schema.vocabularies[name]}
    commonest = max(sorted(label for label in new if label), key=counts.__getitem__, default="")
    return f"; its commonest new value is {quoted(commonest)}" if counts[commonest] >= 20 else ""


def _pattern(checker: Explainer, rows: Batch, name: str) -> str:
    """The usual ways to break a number: a stuck value, a wrong unit, an offset."""
    causes = [event.responsibility[0] for event in checker.check(rows).events]
    pairs = [
        (cause.observed, cause.expected)
        for cause in causes
        if cause.attribute == name
        and cause.expected_range
        and isinstance(cause.observed, int | float)
    ]
    if len(pairs) < 20 or checker.settings.method != "local":
        return ""
    observed, expected = np.array(pairs, float).T
    value, count = Counter(observed.tolist()).most_common(1)[0]
    if count > 0.8 * len(pairs):
        return f"; it is stuck at {_number(value)}"
    ratio = observed / np.where(expected == 0, np.nan, expected)
    offers = []
    for values, neutral in ((ratio[~np.isnan(ratio)], 1), (observed - expected, 0)):
        low, middle, high = np.quantile(values, [0.25, 0.5, 0.75]) if len(values) else (0, 1, 9)
        offers.append(((high - low) / max(abs(middle - neutral), 1e-300), middle))
    (ratio_blur, times), (gap_blur, gap) = offers
    if min(ratio_blur, gap_blur) > 0.5:
        return ""
    if ratio_blur <= gap_blur:
        return f"; it is about {_number(digits(times, 2))} times its expected value"
    return f"; it is about {_number(abs(gap))} {'above' if gap > 0 else 'below'} its expected value"
