"""`method: local`: invariants that hold piecewise, with a calibrated threshold."""

from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import msgspec
import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.quantiles import quantiles
from whydrift.data.scaling import Scaling, fit_scaling
from whydrift.data.schema import Schema
from whydrift.data.table import Table
from whydrift.invariants import findings, mixture_fit
from whydrift.invariants.calibration import CULPRIT, FAR, Calibration
from whydrift.invariants.categories import find_links, unlinked
from whydrift.invariants.causes import Inquiry
from whydrift.invariants.facts import KEEPS_COMING, Facts
from whydrift.invariants.findings import Findings, Scores
from whydrift.invariants.formulas import Formula
from whydrift.invariants.learned import Learned
from whydrift.invariants.neighbours import Neighbours
from whydrift.invariants.scales import choose_knees
from whydrift.invariants.screen import SLACK, Screen
from whydrift.invariants.surprise import LONER_BAR, Surprise, choose_joint, measure, with_residuals
from whydrift.invariants.wording import Wording

_FOLDS = 5
# Regimes are searched for in this many rows, and then fitted to all.
_GROWTH_ROWS = 12_000
# Continuous learning weighs all that it knew as at most this many tuples.
_MEMORY = 200_000
# The share of normal tuples that each screening score passes on to the exact terms.
_SUSPECTS = 0.02
# And the share that are held against the neighbours.
_REMOTE = 0.05
# A misfit this large can't alert alone, but may lift its partner's score enough to.
_LIFTING_MISFIT = 3
# A wrong type that the reference had this often, such as "n/a", is its way to write a gap.
_USUAL_FAULTS = 0.02
# A number's extent leaves out this share at each end, and is then widened by this part of itself.
_OUTLYING, _MARGIN = 0.0005, 0.1
# A far tuple is explained by the invariants if they find it within this factor of an alert.
_NEARLY = 5


class LocalInvariants(Learned, frozen=True, dict=True, tag="local"):
    FEWEST_ROWS = 50

    @classmethod
    def learn(cls, schema: Schema, table: Table) -> tuple[Self, Scores, Scores]:
        """The invariants; evidence on each tuple from invariants that never saw it; their own."""
        facts, joint = Facts.learn(schema, table), choose_joint(table.numbers)
        quantities = np.isin(np.arange(len(table.numbers)), joint[joint < len(schema.numeric)])
        scaling = fit_scaling(table.numbers, choose_knees(table.numbers, quantities))
        plain = fit_scaling(table.numbers) if scaling.knee.any() else scaling
        points = plain.apply(table.numbers)[joint]
        table = replace(table, numbers=scaling.apply(table.numbers))
        codes, size = table.codes, len(table)
        x, partners = table.numbers[joint], table.numbers
        used = np.arange(0, size, -(-size // _GROWTH_ROWS))
        statistics = mixture_fit.grow(x[:, used], scaling.floor[joint])
        if len(codes):
            alone = measure(schema, joint, statistics.regimes, unlinked(schema), table)
            partners = with_residuals(partners, alone.residual)
        blank = find_links(schema, partners, codes)
        # Contiguous folds, because a tuple's neighbours in time resemble it too closely.
        fold = np.arange(size) * _FOLDS // size
        folds = [mixture_fit.chunked(x[:, used[fold[used] == index]]) for index in range(_FOLDS)]
        # Each fold's first step starts from the same regimes, so their sums are gathered once.
        sums = [mixture_fit.improve(statistics, chunks, 1) for chunks in folds]
        held_out = []
        for index in range(_FOLDS):
            rest, first = fold != index, reduce(add, sums[:index] + sums[index + 1 :])
            chunks = mixture_fit.chunked(x[:, used[rest[used]]])
            regimes = mixture_fit.improve(first, chunks, 2).regimes
            categories = blank.adding(partners[:, rest], codes[:, rest])
            held_out.append(measure(schema, joint, regimes, categories, table.take(~rest)))
        gates = _percentiles(np.hstack([part.screen for part in held_out]), x)
        scored = Scores.join([part.scores for part in held_out])
        scores = np.hstack([part.tests for part in held_out])
        statistics = mixture_fit.improve(statistics, mixture_fit.chunked(x), 1)
        categories = blank.adding(partners, codes).expecting_new(scored.novel.sum(axis=1))
        own = measure(schema, joint, statistics.regimes, categories, table)
        filled = _filled(points, statistics.regimes.filled(x), joint, scaling, plain)
        neighbours, scores[FAR] = Neighbours.learn(points, filled)
        invariants = cls(
            schema,
            scaling,
            plain,
            joint,
            statistics,
            categories,
            Calibration(_cautious(scores, own), max(schema.first_category, 1)),
            gates,
            np.maximum(table.faulty.sum(axis=1) - 1, 0) / size,
            facts,
            neighbours,
            _extent(table.numbers, scaling),
        )
        return invariants, scored, own.scores

    def adopting(self, values: dict[str, list[str]]) -> Self:
        """With these values of some categories known, though not yet counted."""
        if not values:
            return self
        known = {name: old + values.get(name, []) for name, old in self.schema.vocabularies.items()}
        categories = self.categories.widened([len(labels) for labels in known.values()])
        schema = replace(self.schema, vocabularies=known)
        return msgspec.structs.replace(self, schema=schema, categories=categories)

    def refined(self, table: Table, least_p: float) -> Self:
        """One step of stepwise EM. Tuples are scored first, so their scores are held out.

        Alerted tuples count too: leaving them out would narrow the bounds at every step. Only
        those with a p-value under `least_p` are left out, lest a trickle of faults become normal.
        The categories still learn from those, if it is a value or a pair that keeps coming.
        """
        facts = self.facts.after(table, firm=least_p > 0)
        surprise, x = self.measure(table), self.scaled(table).numbers
        scores, gates = surprise.tests, _percentiles(surprise.screen, x[self.joint])
        plausible = np.exp(self.calibration.log_p(scores)) >= least_p
        plausible &= ~facts.broken(table).any(axis=0)
        counted = plausible | self._recurring(table, surprise)
        partners = with_residuals(x, surprise.residual)[:, counted]
        categories = self.categories.adding(partners, table.codes[:, counted])
        table, scores, x = table.take(plausible), scores[:, plausible], x[:, plausible]
        old, joint = self.statistics, x[self.joint]
        new = mixture_fit.gather(old.regimes, mixture_fit.chunked(joint), old.floor)
        statistics = old.scaled(min(_MEMORY / old.count.sum(), 1)) + new
        share = len(table) / statistics.count.sum()
        points = self.points(table)
        filled = _filled(points, old.regimes.filled(joint), self.joint, self.scaling, self.plain)
        neighbours, scores[FAR] = self.neighbours.renewed(points, filled, share)
        low, high = _extent(x, self.scaling)
        updated = msgspec.structs.replace(
            self,
            gates=self.gates if np.isinf(gates[-1, 0]) else gates,
            statistics=statistics,
            categories=categories,
            facts=facts,
            neighbours=neighbours,
            extent=np.array([np.fmin(self.extent[0], low), np.fmax(self.extent[1], high)]),
        )
        calibration = self.calibration.adding(_cautious(scores, updated.measure(table)))
        return msgspec.structs.replace(updated, calibration=calibration)

    def _recurring(self, table: Table, surprise: Surprise) -> Bools:
        """The tuples whose culprit is a category's value that is just adopted, or is often one."""
        culprit, found = surprise.attributes.argmax(axis=0), np.zeros(len(table), bool)
        for row, codes in enumerate(table.codes):
            own = np.flatnonzero((culprit == self.schema.first_category + row) & (codes >= 0))
            often = np.bincount(codes[own])[codes[own]] >= KEEPS_COMING
            found[own] = often | (self.categories.counts[row][codes[own]] == 0)
        return found

    def scores(self, table: Table) -> Scores:
        return self.measure(table).scores

    def _as_checked(self, table: Table) -> Table:
        if not np.count_nonzero(table.faulty):
            return table
        return replace(table, faulty=table.faulty & ~(self.fault_rate[:, None] > _USUAL_FAULTS))

    def check(self, table: Table, rate: float, secret: Bools) -> Findings:
        """No expected value depends on the `secret` attributes, so none can give them away."""
        table = self._as_checked(table)
        x = self.scaling.apply(table.numbers)
        rows, blame, log_p = self._screened(table, x, rate)
        some, distance = self._remote(table, x, rows, rate)
        far = np.zeros(len(rows), bool)
        if len(some):
            surprise, near, whole = self._with_distance(table.take(some), distance)
            alerts = whole <= np.log(rate)
            rows, log_p = np.append(rows, some[alerts]), np.append(log_p, whole[alerts])
            blame = np.hstack([blame, surprise.attributes[:, alerts]])
            far = np.append(far, near[alerts] > np.log(_NEARLY * rate))
        if not len(rows):
            return findings.NO_FINDINGS
        order = np.argsort(rows)
        rows, log_p = rows[order], log_p[order]
        causes = Inquiry(self, table.take(rows), secret).causes(blame[:, order], far[order], rate)
        excess = np.log(rate) - log_p + 0.01
        return Findings(rows, excess / (1 + excess), np.exp(np.maximum(log_p, -700)), causes)

    def _remote(self, table: Table, x: Floats, alerts: Ints, rate: float) -> tuple[Ints, Floats]:
        """The tuples, other than the `alerts`, whose distance may raise one. Also its score."""
        bar, share = self.calibration.distance_bar(rate), max(_REMOTE, 10 * rate)
        # A tuple that alerts already is not worth the search, which matters in a storm.
        if len(alerts) > len(table) / 10:
            rest = np.delete(np.arange(len(table)), alerts)
            some, distance = self.neighbours.beyond(self.points(table.take(rest)), bar, share)
            return rest[some], distance
        same = len(self.joint) == len(x) and not len(self.scaling.bent_rows)
        some, distance = self.neighbours.beyond(x if same else self.points(table), bar, share)
        new = ~np.isin(some, alerts) if len(alerts) else slice(None)
        return some[new], distance[new]

    def _with_distance(self, table: Table, distance: Floats) -> tuple[Surprise, Floats, Floats]:
        """Also the log of each tuple's p-value without its distance, and with it."""
        gaps = np.asarray(np.isnan(table.numbers).any(axis=0))
        surprise, log_p = self.assess(table, gaps)
        surprise.tests[FAR] = distance
        return surprise, log_p, np.minimum(log_p, self.calibration.log_p(surprise.tests, gaps))

    def oddness(self, table: Table) -> tuple[Floats, Floats]:
        """For every tuple, with no screen: a score that rises with it, and the p-value."""
        table = self._as_checked(table)
        log_p = self._with_distance(table, self.neighbours.scores(self.points(table)))[2]
        # Šidák's form of the bound, which is the same where it is small and never reaches 1.
        return -log_p, -np.expm1(-np.exp(np.maximum(log_p, -700)))

    def culprits(self, table: Table, hidden: Bools, rate: float) -> tuple[Ints, Ints, Floats]:
        """The tuples that don't fit at this rate, each one's likeliest culprit, and its p-value.

        A wrong type or a new category is no misfit, so such values are left out, as the `hidden`
        (a, n) cells are. Nor is being far, so the other tests have all of the rate.
        """
        partial, rest = (hidden | table.faulty).any(axis=0), 1 - self.calibration.budget[FAR]
        table = table.ordinary().hiding(hidden, self.schema.owner)
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for judge, some in ((self, ~partial), (self.without_residuals, partial)):
            if len(own := np.flatnonzero(some)):
                part = table.take(own)
                x = self.scaling.apply(part.numbers)
                rows, blame, log_p = judge._screened(part, x, rate / rest)
                parts.append((own[rows], blame.argmax(axis=0), np.exp(log_p) * rest))
        rows, culprit, p_value = map(np.concatenate, zip(*parts, strict=True))
        return rows, culprit, p_value

    @cached_property
    def _screen(self) -> Screen:
        return Screen.of(self.statistics.regimes)

    def _screened(self, table: Table, x: Floats, rate: float) -> tuple[Ints, Floats, Floats]:
        """Screen every tuple in float32, then decide on the suspects in float64.

        x: its numbers, scaled. Returns the alerts, their (a, n) blame, and their log p-values.
        """
        joint, signs = x, [table.faulty, self.facts.broken(table)]
        if len(self.joint) < len(x):
            joint = x[self.joint]
            signs.append(np.abs(np.delete(x, self.joint, axis=0)) > LONER_BAR)
        signs.append(np.isnan(joint))
        if len(table.codes):
            misfit_bar, novelty_bar = self.calibration.bars(rate)
            misfit = self.categories.misfit(x, table.codes)[1]
            signs.append(misfit > min(misfit_bar, _LIFTING_MISFIT))
            signs.append(self.categories.novelty(table.codes) > novelty_bar)
        certain = np.logical_or.reduce(np.concatenate(signs))
        gate = self.gates[max(100 - round(100 * max(_SUSPECTS, 10 * rate)), 0), :, None]
        unlikely = np.logical_or.reduce(self._screen.scores(joint) > gate - SLACK)
        if not len(rows := (certain | unlikely).nonzero()[0]):
            return rows, np.empty((len(table.faulty), 0)), np.empty(0)
        suspects = table.take(rows)
        surprise, log_p = self.assess(suspects, np.asarray(np.isnan(suspects.numbers).any(axis=0)))
        alerts = (certain[rows] | (surprise.screen > gate).any(axis=0)) & (log_p <= np.log(rate))
        return rows[alerts], surprise.attributes[:, alerts], log_p[alerts]

    def formula(self, attribute: int, rule: int, secret: Bools) -> Formula | None:
        return Wording(self, secret).formula(attribute, rule)

    def describe(self, secret: Bools) -> list[tuple[str, float, list[Formula]]]:
        """Groups of formulas: when each holds, and for what share of tuples."""
        return Wording(self, secret).describe()


def _filled(points: Floats, expected: Floats, joint: Ints, bent: Scaling, plain: Scaling) -> Floats:
    """With their gaps as the regimes expect them, on the other scale."""
    numbers = np.zeros((len(plain.centre), points.shape[1]))
    numbers[joint] = bent.undo(expected.T, joint).T
    return np.where(np.isnan(points), plain.apply(numbers)[joint], points)


def _extent(x: Floats, scaling: Scaling) -> Floats:
    """(2, d). NaN for a number with no values."""
    found = np.full((2, len(x)), np.nan)
    for row, values in enumerate(x):
        if len(values := values[~np.isnan(values)]):
            low, high = quantiles(values, [_OUTLYING, 1 - _OUTLYING])
            # Few values don't show how far the next may lie.
            margin = max(_MARGIN, 10 / len(values)) * (high - low) + 4 * scaling.floor[row]
            found[:, row] = low - margin, high + margin
    return found


def _cautious(held_out: Floats, own: Surprise) -> Floats:
    """Identical tuples score alike, and must not all land just past their own held-out score."""
    scores = np.vstack([np.maximum(held_out, own.tests)[:CULPRIT], held_out[CULPRIT:]])
    return scores.astype(np.float32)


def _percentiles(screen: Floats, x: Floats) -> Floats:
    """Of the complete tuples' screening scores. With too few of those, every tuple is a suspect."""
    gates, screen = np.full((100, 3), -np.inf), screen[:, ~np.isnan(x).any(axis=0)]
    if screen.shape[1] >= 200:
        gates[1:] = quantiles(screen, np.arange(1, 100) / 100)
    return gates
