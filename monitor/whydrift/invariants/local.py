"""`method: local`: invariants that hold piecewise, with a calibrated threshold."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.data.scaling import Scaling, fit_scaling
from whydrift.data.schema import Schema
from whydrift.data.table import Table
from whydrift.invariants import findings, mixture_fit
from whydrift.invariants.calibration import CULPRIT, Calibration
from whydrift.invariants.categories import KEEPS_COMING, Categories, find_links, unlinked
from whydrift.invariants.findings import Causes, Findings, Scores
from whydrift.invariants.formulas import Formula, number, plain_rule, relation
from whydrift.invariants.mixture import reach_95
from whydrift.invariants.responsibility import Explanation, by_expectation
from whydrift.invariants.screen import SLACK, Screen
from whydrift.invariants.surprise import LONER_BAR, Surprise, choose_joint, measure, with_residuals

_FOLDS = 5
# Regimes are searched for in this many rows, and then fitted to all.
_GROWTH_ROWS = 12_000
# Continuous learning weighs all that it knew as at most this many tuples.
_MEMORY = 200_000
# The share of normal tuples that each screening score passes on to the exact terms.
_SUSPECTS = 0.02
# What is left of a mended tuple must be this ordinary, or it has another fault.
_MENDED = 0.02
# An attribute less surprising than this is no further cause, however odd the tuple as a whole.
_NO_CAUSE = 2.0
# A cause with less of the responsibility is not named.
_LEAST_SHARE = 0.05
# A misfit this large can't alert alone, but may lift its partner's score enough to.
_LIFTING_MISFIT = 3
# A wrong type that the reference had this often, such as "n/a", is its way to write a gap.
_USUAL_FAULTS = 0.02


class LocalInvariants(msgspec.Struct, frozen=True, dict=True, tag="local"):
    """
    joint: the rows of `Table.numbers` that the regimes cover.
    gates: (100, 3) percentiles of the screening scores.
    fault_rate: (a,) how often each attribute had the wrong type in the reference.
    """

    schema: Schema
    scaling: Scaling
    joint: Ints
    statistics: mixture_fit.MixtureStatistics
    categories: Categories
    calibration: Calibration
    gates: Floats
    fault_rate: Floats

    FEWEST_ROWS = 50

    @classmethod
    def learn(cls, schema: Schema, table: Table) -> tuple[Self, Scores, Scores]:
        """The invariants; evidence on each tuple from invariants that never saw it; their own."""
        scaling = fit_scaling(table.numbers)
        table = replace(table, numbers=scaling.apply(table.numbers))
        joint, codes, size = choose_joint(table.numbers), table.codes, len(table)
        x, partners = table.numbers[joint], table.numbers
        used = np.arange(0, size, -(-size // _GROWTH_ROWS))
        statistics = mixture_fit.grow(x[:, used], scaling.floor[joint])
        if len(codes):
            alone = measure(schema, joint, statistics.regimes, unlinked(schema), table)
            partners = with_residuals(partners, alone.residual)
        blank = find_links(schema, partners, codes)
        # Contiguous folds, because a tuple's neighbours in time resemble it too closely.
        fold = np.arange(size) * _FOLDS // size
        held_out = []
        for index in range(_FOLDS):
            rest = fold != index
            regimes = mixture_fit.improve(statistics, x[:, used[rest[used]]], 3).regimes
            categories = blank.adding(partners[:, rest], codes[:, rest])
            held_out.append(measure(schema, joint, regimes, categories, table.take(~rest)))
        gates = _percentiles(np.hstack([part.screen for part in held_out]), x)
        scored = Scores.join([part.scores for part in held_out])
        scores = np.hstack([part.tests for part in held_out])
        statistics = mixture_fit.improve(statistics, x, 1)
        categories = blank.adding(partners, codes).expecting_new(scored.novel.sum(axis=1))
        own = measure(schema, joint, statistics.regimes, categories, table)
        calibration = Calibration(_cautious(scores, own), max(schema.first_category, 1))
        fault_rate = np.maximum(table.faulty.sum(axis=1) - 1, 0) / size
        invariants = cls(
            schema, scaling, joint, statistics, categories, calibration, gates, fault_rate
        )
        return invariants, scored, own.scores

    def adopting(self, values: dict[str, list[str]]) -> Self:
        """With these values of some categories known, though not yet counted."""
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
        table = self._scaled(table)
        surprise = self._measure(table)
        scores, gates = surprise.tests, _percentiles(surprise.screen, table.numbers[self.joint])
        plausible = np.exp(self.calibration.log_p(scores)) >= least_p
        counted = plausible | self._recurring(table, surprise)
        partners = with_residuals(table.numbers, surprise.residual)[:, counted]
        categories = self.categories.adding(partners, table.codes[:, counted])
        table, scores = table.take(plausible), scores[:, plausible]
        old = self.statistics
        new = mixture_fit.gather(old.regimes, table.numbers[self.joint], old.floor)
        updated = msgspec.structs.replace(
            self,
            gates=self.gates if np.isinf(gates[-1, 0]) else gates,
            statistics=old.scaled(min(_MEMORY / old.count.sum(), 1)) + new,
            categories=categories,
        )
        calibration = self.calibration.adding(_cautious(scores, updated._measure(table)))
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
        return self._measure(self._scaled(table)).scores

    def check(self, table: Table, rate: float, secret: Bools) -> Findings:
        """No expected value depends on the `secret` attributes, so none can give them away."""
        usual_faults = self.fault_rate[:, None] > _USUAL_FAULTS
        table = self._scaled(replace(table, faulty=table.faulty & ~usual_faults))
        rows, surprise, log_p = self._alerts(table, rate)
        if not len(rows):
            return findings.NO_FINDINGS
        table = table.take(rows)

        def reassess(some: Ints, mended: Bools) -> tuple[Floats, Bools]:
            rest = table.take(some).hiding(mended, self.schema.owner)
            left = self._measure(rest)
            conforms = self._log_p(left, rest) > np.log(max(rate, _MENDED))
            return left.attributes, conforms | (left.attributes.max(axis=0) < _NO_CAUSE)

        causes = self._causes(table, by_expectation(surprise, reassess), secret)
        excess = np.log(rate) - log_p + 0.01
        return Findings(rows, excess / (1 + excess), np.exp(np.maximum(log_p, -700)), causes)

    def culprits(self, table: Table, hidden: Bools, rate: float) -> tuple[Ints, Ints, Floats]:
        """The tuples that don't fit at this rate, each one's likeliest culprit, and its p-value.

        A wrong type or a new category is no misfit, so such values are left out, as the `hidden`
        (a, n) cells are.
        """
        partial = (hidden | table.faulty).any(axis=0)
        table = self._scaled(table.ordinary().hiding(hidden, self.schema.owner))
        parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for judge, some in ((self, ~partial), (self._without_residuals, partial)):
            if len(own := np.flatnonzero(some)):
                rows, surprise, log_p = judge._alerts(table.take(own), rate)
                parts += [(own[rows], surprise.argmax(axis=0), np.exp(log_p))] if len(rows) else []
        rows, culprit, p_value = map(np.concatenate, zip(*parts, strict=True))
        return rows, culprit, p_value

    @cached_property
    def _without_residuals(self) -> Self:
        """A number's residual means something else once another number is left out."""
        width = len(self.schema.owner)
        links = [
            link for link in self.categories.links if link.edges is None or link.partner < width
        ]
        return msgspec.structs.replace(self, categories=replace(self.categories, links=links))

    @cached_property
    def _screen(self) -> Screen:
        return Screen.of(self.statistics.regimes)

    def _scaled(self, table: Table) -> Table:
        return replace(table, numbers=self.scaling.apply(table.numbers))

    def _measure(self, table: Table) -> Surprise:
        return measure(self.schema, self.joint, self.statistics.regimes, self.categories, table)

    def _log_p(self, surprise: Surprise, table: Table, gaps: Bools | bool = False) -> Floats:
        log_p = self.calibration.log_p(surprise.tests, gaps)
        return np.where(table.faulty.any(axis=0), -100, log_p)

    def _alerts(self, table: Table, rate: float) -> tuple[Ints, Floats, Floats]:
        """Screen every tuple in float32, then decide on the suspects in float64."""
        x = joint = table.numbers
        certain: Bools = np.asarray(table.faulty.any(axis=0))
        if len(self.joint) < len(x):
            joint = x[self.joint]
            certain |= (np.abs(np.delete(x, self.joint, axis=0)) > LONER_BAR).any(axis=0)
        certain |= np.isnan(joint).any(axis=0)
        if len(table.codes):
            misfit = self.categories.misfit(x, table.codes)[1].max(axis=0)
            novelty = self.categories.novelty(table.codes).max(axis=0)
            misfit_bar, novelty_bar = self.calibration.bars(rate)
            certain |= (misfit > min(misfit_bar, _LIFTING_MISFIT)) | (novelty > novelty_bar)
        gate = self.gates[max(100 - round(100 * max(_SUSPECTS, 10 * rate)), 0), :, None]
        rows = np.flatnonzero(certain | (self._screen.scores(joint) > gate - SLACK).any(axis=0))
        if not len(rows):
            return rows, np.empty(0), np.empty(0)
        suspects = table.take(rows)
        surprise = self._measure(suspects)
        log_p = self._log_p(surprise, suspects, np.asarray(np.isnan(suspects.numbers).any(axis=0)))
        passed = certain[rows] | (surprise.screen > gate).any(axis=0)
        alerts = passed & (log_p <= np.log(rate))
        return rows[alerts], surprise.attributes[:, alerts], log_p[alerts]

    def _causes(self, table: Table, explanation: Explanation, secret: Bools) -> Causes:
        schema, regimes = self.schema, self.statistics.regimes
        alert, attribute, share = findings.rank_causes(explanation.weight, _LEAST_SHARE)
        entries = np.arange(len(alert))
        named = np.zeros_like(explanation.mended)
        named[attribute, alert] = True
        unknown = (explanation.mended & named)[:, alert]
        unknown[explanation.rival[attribute, alert], entries] = False
        unknown[attribute, entries] = True
        given = table.take(alert).hiding(unknown | secret[:, None], schema.owner)
        found = np.full((3, len(alert)), np.nan)
        rule = np.zeros(len(alert), int)
        numeric = np.flatnonzero(attribute < len(schema.numeric))
        found[:, numeric] = reach_95(0) * np.array([[0], [-1], [1]])
        joint = numeric[np.isin(attribute[numeric], self.joint)]
        x, target = given.numbers[self.joint], np.searchsorted(self.joint, attribute)
        for rows in regimes.chunks(len(joint)):
            some = joint[rows]
            *found[:, some], rule[some] = regimes.predict(x.take(some, axis=1), target[some])
        found[:, numeric] *= self.scaling.spread[attribute[numeric]]
        found[:, numeric] += self.scaling.centre[attribute[numeric]]
        for index in np.unique(attribute[attribute >= schema.first_category]).tolist():
            some, category = np.flatnonzero(attribute == index), index - schema.first_category
            rest = given.take(some)
            found[0, some] = self.categories.expected(category, rest.numbers, rest.codes)
            rule[some[table.codes[category, alert[some]] < 0]] = findings.NEW_CATEGORY
        rule[table.faulty[attribute, alert]] = findings.WRONG_TYPE
        return Causes(alert, attribute, share, found[0], found[1], found[2], rule)

    def formula(self, attribute: int, rule: int, secret: Bools) -> Formula | None:
        schema = self.schema
        if secret[attribute]:
            return None
        if plain := plain_rule(schema, attribute, rule):
            return plain
        if attribute >= schema.first_category:
            partners = [other for other in self._partners(attribute) if not secret[other]]
            names = tuple(schema.attributes[other] for other in partners)
            text = f"{schema.attributes[attribute]} goes with {' and '.join(names)}"
            return Formula(text, (schema.attributes[attribute], *names)) if names else None
        related = self.joint[self.joint < len(schema.numeric)]
        count, regimes = len(related), self.statistics.regimes
        mean, covariance = regimes.mean[rule, :count], regimes.covariance[rule, :count, :count]
        if attribute not in related:
            related, mean, covariance = np.array([attribute]), np.zeros(1), np.eye(1)
        spread = self.scaling.spread[related]
        return relation(
            [schema.numeric[index] for index in related],
            int(np.searchsorted(related, attribute)),
            self.scaling.centre[related] + spread * mean,
            covariance * np.outer(spread, spread),
            ~secret[related],
            float(reach_95(0)),
        )

    def _partners(self, attribute: int) -> list[int]:
        first, partners = self.schema.first_category, []
        for link in self.categories.links:
            other = link.partner + first
            if link.edges is not None:
                other = int(self.schema.owner[link.partner % len(self.schema.owner)])
            if attribute in (ends := (link.category + first, other)):
                partners.append(sum(ends) - attribute)
        return list(dict.fromkeys(partners))

    def _whereabouts(self, regime: int, secret: Bools) -> str:
        """The numbers that most set a regime apart from the reference as a whole."""
        related = self.joint[self.joint < len(self.schema.numeric)]
        mean = self.statistics.regimes.mean[regime, : len(related)] * ~secret[related]
        parts = []
        for place in np.argsort(-np.abs(mean), kind="stable")[:2]:
            index = related[place]
            if abs(mean[place]) > 0.3:
                spread = self.scaling.spread[index]
                usual = number(self.scaling.centre[index] + spread * mean[place], spread / 10)
                parts.append(f"{self.schema.numeric[index]} about {usual}")
        return f", with {' and '.join(parts)}" if parts else ""

    def describe(self, secret: Bools) -> list[tuple[str, float, list[Formula]]]:
        """Groups of formulas: when each holds, and for what share of tuples."""
        weight, schema = self.statistics.regimes.weight, self.schema
        groups = []
        for place, regime in enumerate(np.argsort(-weight).tolist() if schema.numeric else [], 1):
            distinct: dict[frozenset[str], Formula] = {}
            for attribute in range(len(schema.numeric)):
                if formula := self.formula(attribute, regime, secret):
                    distinct.setdefault(frozenset(formula.attributes), formula)
            label = f"regime {place} of {len(weight)}{self._whereabouts(regime, secret)}"
            groups.append((label, float(weight[regime]), list(distinct.values())))
        always = [
            formula
            for attribute in range(len(schema.numeric), len(schema.attributes))
            for rule in (0, findings.NEW_CATEGORY)[: 1 + (attribute >= schema.first_category)]
            if (formula := self.formula(attribute, rule, secret))
        ]
        return [*groups, ("always", 1.0, always)] if always else groups


def _cautious(held_out: Floats, own: Surprise) -> Floats:
    """Identical tuples score alike, and must not all land just past their own held-out score."""
    scores = np.vstack([np.maximum(held_out, own.tests)[:CULPRIT], held_out[CULPRIT:]])
    return scores.astype(np.float32)


def _percentiles(screen: Floats, x: Floats) -> Floats:
    """Of the complete tuples' screening scores. With too few of those, every tuple is a suspect."""
    gates, screen = np.full((100, 3), -np.inf), screen[:, ~np.isnan(x).any(axis=0)]
    if screen.shape[1] >= 200:
        gates[1:] = np.quantile(screen, np.arange(1, 100) / 100, axis=1)
    return gates
