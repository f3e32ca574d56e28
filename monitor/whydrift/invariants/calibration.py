"""From surprises to p-values, by their ranks among held-out reference tuples.

Several tests share the false-alert budget. Each has its own ranking, so that a heavy tail in one
can't deafen the others.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints

# Rows of a scores array. CULPRIT is no score: it is the attribute that NUMBER is about.
NUMBER, WHOLE, CATEGORY, NOVELTY, CULPRIT = range(5)
_BUDGET = {NUMBER: 0.3, CULPRIT: 0.3, WHOLE: 0.15, CATEGORY: 0.125, NOVELTY: 0.125}
FEWEST_ALERTS = 4
_TAIL = 20
_PARETO = 3.0
_MOST_SCORES = 50_000


@dataclass(frozen=True)
class _Ranking:
    """Held-out scores in groups. keys: sorted by group, then score. The rest: one a group."""

    keys: Floats
    ends: Ints
    worst: Floats
    decay: Floats

    @staticmethod
    def _key(scores: Floats, groups: Ints) -> Floats:
        return np.asarray(groups + scores / (np.abs(scores) + 1) / 2)

    @classmethod
    def of(cls, scores: Floats, groups: Ints, count: int) -> "_Ranking":
        worst, decay = np.empty(count), np.empty(count)
        for group in range(count):
            # A group with few scores of its own is taken to have had some middling ones.
            top = np.sort(np.r_[scores[groups == group], np.full(_TAIL + 1, np.median(scores))])
            worst[group] = top[-1]
            decay[group] = max(np.median(top[-_TAIL:] - top[-_TAIL - 1]) / np.log(2), 0.3)
        ends = np.cumsum(np.bincount(groups, minlength=count))
        return cls(np.sort(cls._key(scores, groups)), ends, worst, decay)

    def log_p(self, scores: Floats, groups: Ints) -> Floats:
        """Past a group's worst score, p falls as it did over its top few, and then more slowly."""
        # The margin makes a score tie with its own float32 copy.
        as_bad = self.ends[groups] - np.searchsorted(self.keys, self._key(scores - 1e-4, groups))
        excess = np.maximum(scores - self.worst[groups], 0) / self.decay[groups]
        beyond = _PARETO * np.log1p(excess / _PARETO)
        return np.asarray(np.log((as_bad + 1) / (len(self.keys) + 1)) - beyond)


@dataclass(frozen=True)
class Calibration:
    """scores: (5, n) in nats, oldest first, of tuples scored before they were learned.

    culprits: how many attributes NUMBER can be about.
    """

    scores: Floats
    culprits: int

    def adding(self, scores: Floats) -> "Calibration":
        joined = np.hstack([self.scores, scores])
        return Calibration(joined[:, -_MOST_SCORES:], self.culprits)

    @cached_property
    def _rankings(self) -> dict[int, _Ranking]:
        scores, one = self.scores.astype(np.float64), np.zeros(self.scores.shape[1], int)
        rankings = {test: _Ranking.of(scores[test], one, 1) for test in (NUMBER, WHOLE, CATEGORY)}
        culprit = scores[CULPRIT].astype(int)
        return rankings | {CULPRIT: _Ranking.of(scores[NUMBER], culprit, self.culprits)}

    def _least(self, scores: Floats, gaps: Bools | bool = False) -> Floats:
        # NOVELTY has only a few distinct scores, which ranks would split by chance. It is −log p.
        found = {NOVELTY: -scores[NOVELTY]}
        for test in (NUMBER, WHOLE, CATEGORY):
            found[test] = self._rankings[test].log_p(scores[test], np.zeros(scores.shape[1], int))
        # Against the same attribute's scores alone: a few wild values of one attribute in the
        # reference would otherwise set the bar for all.
        own = self._rankings[CULPRIT].log_p(scores[NUMBER], scores[CULPRIT].astype(int))
        # A term of an exact sum is far less surprising than other numbers, until another term is
        # missing. So beside a gap, a value that is likelier sound than replaced is no evidence.
        found[CULPRIT] = np.where(gaps & (scores[NUMBER] <= 0), 0, own + np.log(self.culprits))
        return np.asarray(np.min([found[t] - np.log(part) for t, part in _BUDGET.items()], axis=0))

    @cached_property
    def _overlap(self) -> float:
        """The log of how much of the budget is really spent, as tests agree or never fire."""
        level = min(max(0.005, 100 / self.scores.shape[1]), 0.1)
        spent = np.mean(self._least(self.scores.astype(np.float64)) <= np.log(level)) / level
        # Tests agree less far out in the tail than where it can be measured.
        return float(np.log(np.clip(1.15 * spent, 0.3, 1)))

    def log_p(self, scores: Floats, gaps: Bools | bool = False) -> Floats:
        """gaps: the tuples that lack a number."""
        return np.asarray(np.minimum(self._least(scores, gaps) + self._overlap, 0))

    @property
    def least_rate(self) -> float:
        """Below this the threshold rests on extrapolation, not on scores that were seen."""
        return FEWEST_ALERTS / len(self.scores[NUMBER])

    @cached_property
    def _categories(self) -> Floats:
        return np.sort(self.scores[CATEGORY])

    def bars(self, rate: float) -> tuple[float, float]:
        """The CATEGORY and NOVELTY scores below which they can't raise an alert at this rate."""
        level, known = rate / np.exp(self._overlap), self._categories
        rank = min(int(level * _BUDGET[CATEGORY] * (len(known) + 1)) + 1, len(known))
        return float(known[-rank]), float(-np.log(level * _BUDGET[NOVELTY]))
