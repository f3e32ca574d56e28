"""Files exemplars as shared, reference-only or current-only, by the rows that each stands for.

The search gives every exemplar the same weight, so it overlooks a kind of under half an exemplar's
share, and may call an exemplar shared whose nearest rows are nearly all of one side. So its choice
is amended. With `count` + L exemplars in all, the L that have grown most are current-only and the
L that have shrunk most are reference-only, which leaves `count` for each side.
"""

from dataclasses import dataclass

import numpy as np

from whydrift.data.arrays import Bools, Floats, Ints
from whydrift.exemplars.kinds import Kinds, evidence
from whydrift.exemplars.search import Problem

SHARED = -1
# As a G statistic, a z-score of 3.3: chance gives it to one exemplar in a thousand.
_CLEAR = 11.0
# Shares are very different if they clearly differ, and one is this many times the other.
_VERY_DIFFERENT = 2.0
# A kind that gives way only as others grow has not changed by itself until about here.
_CHANGED = 1.25
# Kernels within this of each other are equal but for float32's rounding.
_TIE = 1e-5
# An exemplar may be dropped and replaced. This many steps for each end the rare cycle.
_STEPS_EACH = 4


@dataclass(frozen=True)
class _Shares:
    """Of some groups of rows. shares: (2, g) of the reference and of the current rows."""

    shares: Floats
    evidence: Floats

    @classmethod
    def of(cls, weight: Floats | Bools, split: int) -> "_Shares":
        """weight: (g, n) how much of each row is in each group."""
        sizes = split, weight.shape[1] - split
        counts = np.array([weight[:, :split].sum(axis=1), weight[:, split:].sum(axis=1)])
        old, new = counts.round().astype(int)
        return cls(counts / np.array(sizes)[:, None], evidence(old, new, sizes))

    @property
    def lean(self) -> Floats:
        """From -1, for rows of the reference alone, to 1, for current rows alone."""
        old, new = self.shares
        lean: Floats = (new - old) / np.maximum(new + old, _TIE)
        return lean

    def differ(self, ratio: float) -> Bools:
        apart = self.shares.max(axis=0) >= ratio * self.shares.min(axis=0)
        found: Bools = apart & (self.evidence >= _CLEAR)
        return found


@dataclass(frozen=True)
class Filing:
    """rows: (m,) the exemplars. side: (m,) 0 if reference-only, 1 if current-only, else SHARED.

    cells: (m, n) whether each is a row's nearest. shares: (2, m) of each side that those rows are.
    """

    rows: Ints
    side: Ints
    cells: Bools
    shares: Floats


class _Amendment:
    def __init__(self, problem: Problem, kinds: Kinds, sets: list[list[int]]) -> None:
        self.problem, self.kind, self.count = problem, kinds.of_row, len(sets[0])
        self.rows = sorted({*sets[0], *sets[1]})
        self.untried = np.ones(len(self.kind), bool)
        self.untried[self.rows] = False
        self.kinds = _Shares.of(self.kind == np.arange(len(kinds))[:, None], problem.split)
        self.changed = self.kinds.differ(_CHANGED)

    def file(self) -> tuple[Filing, _Shares]:
        rows = np.array(self.rows)
        nearness = self.problem.kernel[rows]
        cells = nearness >= nearness.max(axis=0) - _TIE
        # Identical exemplars divide their rows evenly.
        found = _Shares.of(cells / cells.sum(axis=0), self.problem.split)
        rank = found.lean
        # The best of each changed kind ranks beyond any lean, so that no kind crowds another out.
        for kind in np.flatnonzero(self.changed):
            toward, own = np.sign(self.kinds.lean[kind]), np.flatnonzero(self.kind[rows] == kind)
            if len(own):
                rank[own[np.argmax(toward * rank[own])]] += 2 * toward
        order, side = np.argsort(rank, kind="stable"), np.full(len(rows), SHARED)
        side[order[: len(rows) - self.count]], side[order[self.count :]] = 0, 1
        return Filing(rows, side, cells, found.shares), found

    def _add(self, side: int, allowed: Bools) -> bool:
        """The row of that side that best fills the gaps in it, as the search would judge."""
        problem = self.problem
        of_side = (np.arange(len(allowed)) >= problem.split) == side
        if not (allowed := allowed & of_side & self.untried).any():
            return False
        costs = problem.kernel[self.rows].sum(axis=0) - self.count * problem.affinity[side]
        row = int(np.where(allowed, costs, np.inf).argmin())
        self.rows.append(row)
        self.untried[row] = False
        return True

    def _make_room(self, filing: Filing) -> None:
        """Drops the exemplar that stands for least, of the kind that has the most."""
        kinds = self.kind[filing.rows]
        sizes = np.where(kinds == np.bincount(kinds).argmax(), filing.shares.sum(axis=0), np.inf)
        del self.rows[int(sizes.argmin())]

    def step(self) -> bool:
        """Mends one fault, and says whether there was one that it could mend."""
        filing, found = self.file()
        return (
            self._show_a_kind(filing)
            or self._drop_misfiled(filing, found)
            or self._unshare(filing, found)
        )

    def _show_a_kind(self, filing: Filing) -> bool:
        lean = self.kinds.lean
        for kind in np.setdiff1d(np.arange(len(lean)), self.kind[filing.rows]):
            if self._add(int(lean[kind] > 0), self.kind == kind):
                if len(self.rows) > 2 * self.count:
                    self._make_room(filing)
                return True
        return False

    def _drop_misfiled(self, filing: Filing, found: _Shares) -> bool:
        """If a side's own exemplar is no commoner there, too many lean the other way."""
        kinds = self.kind[filing.rows]
        spare = np.bincount(kinds)[kinds] > 1
        for side, away in enumerate((found.lean >= 0, found.lean <= 0)):
            if away[filing.side == side].any() and (away & spare).any():
                del self.rows[int(np.where(away & spare, np.abs(found.lean), np.inf).argmin())]
                return True
        return False

    def _unshare(self, filing: Filing, found: _Shares) -> bool:
        """A shared exemplar becomes one side's own once the other has one to take its place."""
        kinds, shared = self.kind[filing.rows], filing.side == SHARED
        unshown = self.changed[kinds] & ~np.isin(kinds, kinds[~shared])
        lean = np.where(unshown, self.kinds.lean[kinds], found.lean)
        for place in np.flatnonzero(shared & (unshown | found.differ(_VERY_DIFFERENT))):
            other = int(lean[place] < 0)
            if self._add(other, self._commoner(other)):
                return True
        return False

    def _commoner(self, side: int) -> Bools:
        """(n,): the rows around which that side is the denser."""
        found: Bools = self.problem.affinity[side] > self.problem.affinity[1 - side]
        return found


def file_exemplars(problem: Problem, kinds: Kinds, sets: list[list[int]]) -> Filing:
    """sets: the search's R and S. problem: with its kinds separated."""
    amendment = _Amendment(problem, kinds, sets)
    for _ in range(_STEPS_EACH * amendment.count):
        if not amendment.step():
            break
    return amendment.file()[0]
