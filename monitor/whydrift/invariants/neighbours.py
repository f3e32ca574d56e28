"""How far a tuple lies from the nearest of the reference's rows.

Regimes say what must hold among a tuple's numbers, and have heavy tails. So they pass a tuple that
is somewhat off in many numbers, or that lies between them. This distance does not. See Ramaswamy,
Rastogi and Shim, "Efficient Algorithms for Mining Outliers from Large Data Sets", SIGMOD 2000.
Shapes: d numbers, m rows, n tuples.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Floats, Ints, Rows
from whydrift.data.quantiles import quantiles

_NEAREST = 3
# Contiguous ones. With few, the rows that are left out would make held-out distances too long.
_FOLDS = 20
_MOST_ROWS, _MOST_VALUES = 4000, 128_000
# Every tuple is first held against this many centres, and only the farthest against the rows.
_CENTRES = 64
_FEW = 400
# Many equal tuples may lie exactly on the gate, where rounding must not decide.
_SLACK = 1e-3
# Work arrays of this many floats stay in the processor's cache.
_CHUNK = 100_000
# An update replaces at least this share of the rows, so that they keep up with the stream.
_RENEWED = 0.25
# Distances under this are as good as none.
_LEAST = 1e-3
# In nats for each factor of e in the squared distance, which is about how fast its tail falls.
_STEEPNESS = 3.0
NEAR = _STEEPNESS * float(np.log(_LEAST))


@dataclass(frozen=True)
class _Points:
    """Rows made ready for one matrix product to give distances, less each tuple's own length.

    terms: (2d + 1, m) minus twice each number, the squared length, and minus each number's square.
    """

    terms: Floats

    @classmethod
    def of(cls, rows: Floats) -> "_Points":
        squares = np.square(rows.T)
        return cls(np.vstack([-2 * rows.T, squares.sum(axis=0), -squares]))

    def factors(self, x: Floats, weight: Floats) -> Iterator[tuple[Rows, Floats, Floats, Floats]]:
        """Some of the tuples; (t, m) and (t, n), to multiply; and (n,) to add to the product.

        Those with gaps come a second time, with more terms, which leave the gaps out.
        """
        tuples = np.empty((len(x) + 1, x.shape[1]), self.terms.dtype)
        tuples[-1] = 1
        values = np.multiply(x, weight[:, None], out=tuples[:-1], dtype=tuples.dtype)
        own = np.einsum("dn,dn->n", values, values)
        if len(gaps := np.isnan(own).nonzero()[0]):
            some, tuples[:, gaps] = tuples[:, gaps], 0
        if len(gaps) < len(own):
            yield slice(None), self.terms[: len(tuples)], tuples, own
        if len(gaps):
            absent = np.isnan(some)
            some[absent] = 0
            yield gaps, self.terms, np.vstack([some, absent[:-1]]), np.square(some[:-1]).sum(axis=0)


@dataclass(frozen=True)
class Neighbours:
    """
    weight: (d,) makes each scaled number's standard deviation 1. rows, centres: (m, d), weighted.
    reach: (d,) how far 95% of tuples lie from the mean of their nearest rows, weighted.
    gates: percentiles of the distance to the nearest centre. usual: the 95th of that to the rows.
    """

    weight: Floats
    rows: Floats
    centres: Floats
    reach: Floats
    gates: Floats
    usual: float

    @classmethod
    def learn(cls, x: Floats, filled: Floats) -> tuple["Neighbours", Floats]:
        """Also each tuple's score among the rows of the other folds.

        x: (d, n) scaled numbers. filled: the same with their gaps filled.
        """
        fold = np.arange(x.shape[1]) * _FOLDS // x.shape[1]
        low, high = np.quantile(filled, [0.005, 0.995], axis=1)[:, :, None]
        spread = np.clip(filled, low, high).std(axis=1)
        weight = 1 / np.where(spread > 1e-3, spread, 1)
        kept = _spaced(len(fold), min(_MOST_ROWS, _MOST_VALUES // max(len(x), 1)))
        rows = (filled[:, kept].T * weight).astype(np.float32)
        whole = cls(weight, rows, _centres(rows), weight, np.empty(0), 0.0)
        distance, residual = np.empty(len(fold)), np.empty(x.shape)
        for index in np.unique(fold).tolist():
            own, others = fold == index, replace(whole, rows=rows[fold[kept] != index])
            distance[own], residual[:, own] = others._offsets(x[:, own])
        return whole._gauged(x, distance, residual), _score(distance)

    def renewed(self, x: Floats, filled: Floats, share: float) -> tuple["Neighbours", Floats]:
        """With some rows of these tuples, which are `share` of all. Also their scores before."""
        distance, residual = self._offsets(x)
        if not len(self.rows) or x.shape[1] < _CENTRES:
            return self, _score(distance)
        most = min(_MOST_ROWS, _MOST_VALUES // max(len(x), 1))
        new = filled[:, _spaced(x.shape[1], int(most * max(share, _RENEWED)))].T * self.weight
        rows = np.vstack(
            [self.rows[_spaced(len(self.rows), most - len(new))], new], dtype=np.float32
        )
        renewed = replace(self, rows=rows, centres=_centres(rows))
        return renewed._gauged(x, distance, residual), _score(distance)

    def _gauged(self, x: Floats, distance: Floats, residual: Floats) -> "Neighbours":
        reach = np.maximum(quantiles(np.abs(residual), 0.95), np.sqrt(_LEAST))
        gates = quantiles(self._to_centres(x), np.arange(100) / 100)
        return replace(self, reach=reach, gates=gates, usual=float(quantiles(distance, 0.95)))

    @cached_property
    def _rows(self) -> "_Points":
        return _Points.of(self.rows.astype(np.float64))

    @cached_property
    def _of_centres(self) -> "_Points":
        """In float32, since they only pick the tuples to look at."""
        return _Points.of(self.centres.astype(np.float32))

    def _to_centres(self, x: Floats) -> Floats:
        found, step = np.empty(x.shape[1], np.float32), 2 * _CHUNK // max(len(self.centres), 1)
        for which, centres, tuples, distance in self._of_centres.factors(x, self.weight):
            for start in range(0, len(distance), step):
                some = slice(start, start + step)
                distance[some] += (centres.T @ tuples[:, some]).min(axis=0)
            found[which] = distance
        return found

    def _nearest(self, x: Floats) -> tuple[Floats, Ints]:
        """The mean squared distance to the nearest rows, and which those are, (_NEAREST, n)."""
        distance, nearest = np.zeros(x.shape[1]), np.zeros((_NEAREST, x.shape[1]), np.intp)
        if len(self.rows):
            for which, rows, tuples, own in self._rows.factors(x, self.weight):
                squares, nearest[:, which] = _least_products(rows, tuples)
                distance[which] = squares.sum(axis=0) / _NEAREST + own
        return np.maximum(distance, 0), nearest

    def _offsets(self, x: Floats) -> tuple[Floats, Floats]:
        """Also the (d, n) offset from the mean of those rows."""
        distance, nearest = self._nearest(x)
        mean = self.rows[nearest].mean(axis=0, dtype=np.float64).T if len(self.rows) else 0
        return distance, np.nan_to_num(x * self.weight[:, None] - mean)

    def scores(self, x: Floats) -> Floats:
        """(n,) in nats."""
        return _score(self._nearest(x)[0])

    def beyond(self, x: Floats, bar: float, share: float) -> tuple[Ints, Floats]:
        """The tuples whose scores are above the `bar`, and those scores.

        Only about this `share` of normal tuples are looked at: those far from every centre.
        """
        scores: Floats = np.empty(0)
        bar = max(bar, NEAR)
        if not len(self.rows):
            return np.empty(0, np.intp), scores
        gate = self.gates[max(100 - round(100 * share), 0)]
        some = (self._to_centres(x) > gate * (1 + _SLACK) + _SLACK).nonzero()[0]
        # A tuple that is near enough to a few of the rows is no farther from them all.
        for rows in (self._few, self):
            if len(some):
                scores = rows.scores(x[:, some])
                some, scores = some[scores > bar], scores[scores > bar]
        return some, scores

    @cached_property
    def _few(self) -> "Neighbours":
        return replace(self, rows=self.rows[_spaced(len(self.rows), _FEW)])

    def explain(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each number's responsibility and expected value, (d, n), and their (d,) 95% reach.

        To mend a number is to give it the nearest rows' value. The farthest are mended first, until
        the tuple is as near as most are. One that is within its reach is never a cause.
        """
        distance, residual = self._offsets(x)
        beyond = np.abs(residual) / self.reach[:, None]
        part = np.square(residual) * (beyond >= np.minimum(beyond.max(axis=0), 1))
        order = np.argsort(-part, axis=0, kind="stable")
        ranked = np.take_along_axis(part, order, axis=0)
        needed = distance - (np.cumsum(ranked, axis=0) - ranked) > self.usual
        needed[0] = True
        np.put_along_axis(part, order, ranked * needed, axis=0)
        return part, x - residual / self.weight[:, None], self.reach / self.weight


def _least_products(rows: Floats, tuples: Floats) -> tuple[Floats, Ints]:
    """For each of (t, n) tuples, its least products with (t, m) rows, and which rows give them."""
    least, step = np.empty((_NEAREST, tuples.shape[1])), _CHUNK // rows.shape[1]
    which, starts = np.empty(least.shape, np.intp), np.arange(step) * rows.shape[1]
    for start in range(0, tuples.shape[1], step):
        some = slice(start, start + step)
        found = tuples[:, some].T @ rows
        cells = found.reshape(-1)
        for rank in range(_NEAREST):
            places = found.argmin(axis=1, out=which[rank, some]) + starts[: len(found)]
            least[rank, some], cells[places] = cells[places], np.inf
    return least, which


def _score(distance: Floats) -> Floats:
    return np.asarray(_STEEPNESS * np.log(np.maximum(distance, _LEAST)))


def _spaced(size: int, most: int) -> Ints:
    return np.arange(min(size, most)) * size // max(min(size, most), 1)


def _centres(rows: Floats) -> Floats:
    """A few rounds of Lloyd's k-means. A centre that few rows have is left out."""
    points = rows.astype(np.float64)
    centres = points[_spaced(len(points), _CENTRES)]
    lifted = np.hstack([points, np.ones((len(points), 1))])
    for _ in range(6):
        terms = np.vstack([-2 * centres.T, np.square(centres).sum(axis=1)])
        home = (lifted @ terms).argmin(axis=1)
        sizes = np.bincount(home)
        sums = np.array([np.bincount(home, number) for number in points.T]).reshape(-1, len(sizes))
        kept = sizes >= min(_NEAREST, sizes.max())
        centres = (sums[:, kept] / sizes[kept]).T
    return np.ascontiguousarray(centres)
