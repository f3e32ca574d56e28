"""The attributes that set an exemplar apart."""

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.exemplars.filing import SHARED
from whydrift.exemplars.kernel import Space
from whydrift.exemplars.kinds import Kinds

_MOST_NAMED = 3
# In standard errors: how much commoner a value must be on one side.
_CLEARLY = 3


class Contrast:
    """points: (n, e) of both sides. split: how many, from the first, are the reference's."""

    def __init__(self, space: Space, points: Floats, split: int, kinds: Kinds) -> None:
        self._names, self._split, self._kinds = space.schema.attributes, split, kinds
        # Most coordinates for gaps never vary, and would only cost time.
        varies = (points != points[0]).any(axis=0)
        self._points = np.ascontiguousarray(points.T[varies]) / np.float32(space.stretch)
        self._owners = space.owner[varies].tolist()

    def distinguishing(self, row: int, side: int) -> list[str]:
        """What defines its kind, and where else its values are clearly commoner on its own side.

        Failing both, and for a shared exemplar, it is where its values are rare.
        """
        alike = self._alike(row)
        found = []
        if side != SHARED:
            found = self._kinds.attributes(row, side) + _foremost(self._excess(alike, side))
        found = found or _foremost(-np.log(np.minimum(alike.mean(axis=1), 1)))
        return [self._names[i] for i in dict.fromkeys(found)][:_MOST_NAMED]

    def _alike(self, row: int) -> Floats:
        """(a, n): how like this row each row is, in each attribute alone, from 0 to 1."""
        squares = np.square(self._points - self._points[:, [row]])
        alike = np.zeros((len(self._names), squares.shape[1]), np.float32)
        for owner, square in zip(self._owners, squares, strict=True):
            alike[owner] -= square
        alike *= 2
        return np.exp(alike, out=alike)

    def _excess(self, alike: Floats, side: int) -> Floats:
        sides = alike[:, : self._split], alike[:, self._split :]
        own, other = sides[side], sides[1 - side]
        # Pooled, because a handful of rows may agree by chance, and then have no variance.
        error = np.sqrt(alike.var(axis=1) * (1 / own.shape[1] + 1 / other.shape[1])) + 1e-6
        score = (own.mean(axis=1) - other.mean(axis=1)) / error
        return np.where(score < _CLEARLY, 0, score)


def _foremost(score: Floats) -> list[int]:
    order = np.argsort(-score.round(4), kind="stable")
    return [int(i) for i in order[score[order] > max(score.max() / 2, 1e-6)]]
