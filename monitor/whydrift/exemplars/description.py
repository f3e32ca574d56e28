"""Exemplars for people: what each stands for, and what sets it apart."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from whydrift import formatting
from whydrift.data.arrays import Floats, Ints
from whydrift.data.batch import Batch, Column, concat
from whydrift.data.schema import Schema
from whydrift.data.values import as_labels, cut, usable_numbers
from whydrift.events import Exemplar, ExemplarsEvent, Moment, Row
from whydrift.exemplars.kernel import Space
from whydrift.exemplars.search import Problem, anova_exemplars
from whydrift.privacy.policy import Policy
from whydrift.privacy.rows import columns_shown, displayed, records
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.sample import Sample, merge

# The kernel matrix grows with the square of this.
EXEMPLAR_ROWS = 1000
FEWEST_IN_PROTOTYPE = 20
_SIDES = {"shared": None, "reference_only": 0, "current_only": 1}


@dataclass(frozen=True)
class Description:
    """rows: the exemplars', set by set, unless no real row may be shown."""

    sets: dict[str, list[Exemplar]]
    mmd2: float
    rows: Batch | None

    def event(self, monitor: str, window: str, reference: str, moment: Moment) -> ExemplarsEvent:
        shared, reference_only, current_only = self.sets.values()
        return ExemplarsEvent(
            id=f"{window}/exemplars",
            monitor=monitor,
            window=window,
            reference=reference,
            timestamp=moment.timestamp,
            tuples_seen=moment.tuples_seen,
            shared=shared,
            reference_only=reference_only,
            current_only=current_only,
            mmd2=self.mmd2,
        )


def describe_exemplars(
    space: Space,
    penalty: float,
    samples: tuple[Batch, Batch],
    settings: MonitorSettings,
    policy: Policy,
) -> Description:
    """samples: the reference's and the current rows. penalty: λ, times the exemplars' count."""
    sides = [merge([Sample.of(rows)], EXEMPLAR_ROWS).rows for rows in samples]
    schema, count = space.schema, settings.exemplars.count
    mute = schema.among(settings.attributes.mute)
    points = [space.embed(schema.encode(rows, mute)) for rows in sides]
    problem = Problem.of(*points)
    old, new = map(set, anova_exemplars(problem, count, penalty / count))
    groups = [sorted(old & new), sorted(old - new), sorted(new - old)]
    chosen = np.array([row for group in groups for row in group], int)
    kinds = [kind for kind, group in zip(_SIDES, groups, strict=True) for _ in group]

    # Identical exemplars divide their rows evenly.
    nearness = problem.kernel[chosen]
    cells = nearness >= nearness.max(axis=0) - 1e-5
    weight = cells / cells.sum(axis=0)
    both, everything = np.vstack(points), concat(sides)
    rows = everything.take(chosen) if policy.shows_rows else None
    details = [] if rows is None else _real(schema, rows, settings, policy)
    sets: dict[str, list[Exemplar]] = {kind: [] for kind in _SIDES}
    for place, (row, kind) in enumerate(zip(chosen.tolist(), kinds, strict=True)):
        if rows is None:
            size = max(int(cells[place].sum()), FEWEST_IN_PROTOTYPE)
            near = np.argsort(-(nearness[place] + 10 * cells[place]), kind="stable")[:size]
            average = _prototype(schema, everything.take(near), policy)
            details.append({"averaged": len(near), "values": average})
        exemplar = Exemplar(
            side="reference" if row < problem.split else "current",
            distinguishing=_distinguishing(space, both, problem.split, row, _SIDES[kind]),
            reference_share=round(float(weight[place, : problem.split].mean()), 4),
            current_share=round(float(weight[place, problem.split :].mean()), 4),
            **details[place],
        )
        sets[kind].append(exemplar)
    return Description(sets, formatting.digits(_mmd2(problem)), rows)


def _mmd2(problem: Problem) -> float:
    witness = problem.affinity[0] - problem.affinity[1]
    return max(float(witness[: problem.split].mean() - witness[problem.split :].mean()), 0)


def _real(
    schema: Schema, rows: Batch, settings: MonitorSettings, policy: Policy
) -> list[dict[str, Any]]:
    values = records(columns_shown(schema, rows, policy), len(rows))
    return [
        {"partition": partition, "offset": offset, "values": row, "display": shown}
        for partition, offset, row, shown in zip(
            rows.partition.tolist(),
            rows.offset.tolist(),
            values,
            displayed(rows, settings.attributes.display, policy),
            strict=True,
        )
    ]


def _prototype(schema: Schema, rows: Batch, policy: Policy) -> Row:
    """Averages, each of which at least FEWEST_IN_PROTOTYPE rows stand behind."""
    values: Row = dict.fromkeys(filter(policy.shows, schema.attributes))
    for name in values:
        column = rows.columns.get(name, Column())
        if name in schema.vocabularies:
            label, count = Counter(as_labels(column, len(rows))).most_common(1)[0]
            values[name] = cut(label) if label and count >= FEWEST_IN_PROTOTYPE else None
        elif name in schema.numeric:
            numbers = usable_numbers(column, len(rows))[0]
            numbers = numbers[~np.isnan(numbers)]
            if len(numbers) >= FEWEST_IN_PROTOTYPE:
                # Winsorised, or one wild value could be read back from the mean.
                bounds = np.quantile(numbers, [0.1, 0.9])
                values[name] = formatting.digits(np.clip(numbers, *bounds).mean(), 6)
    return values


def _distinguishing(
    space: Space, points: Floats, split: int, row: int, side: int | None
) -> list[str]:
    """Where its values are clearly commoner on its own side; failing that, where they are rare."""
    owner, count = space.owner, len(space.schema.attributes)
    order = np.argsort(owner, kind="stable")
    starts: Ints = np.searchsorted(owner[order], np.arange(count))
    squares = np.add.reduceat(np.square(points - points[row])[:, order], starts, axis=1)
    alike = np.exp(-2 * squares / space.stretch**2)
    score = np.zeros(count)
    if side is not None:
        own, other = (alike[split:], alike[:split]) if side else (alike[:split], alike[split:])
        error = np.sqrt(own.var(axis=0) / len(own) + other.var(axis=0) / len(other)) + 1e-9
        score = (own.mean(axis=0) - other.mean(axis=0)) / error
        score[score < 3] = 0
    if not score.any():
        score = -np.log(np.minimum(alike.mean(axis=0), 1))
    best = np.argsort(-score.round(4), kind="stable")[:3]
    return [space.schema.attributes[i] for i in best if score[i] > max(score.max() / 2, 1e-6)]
