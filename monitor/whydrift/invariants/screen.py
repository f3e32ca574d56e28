"""A cheap first look at every tuple, so that only suspects cost the exact terms.

A tuple has three screening scores: how unlikely it is, how far it lies from the regime that claims
it, and how far its worst number lies from what that regime expects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Floats, Ints
from whydrift.invariants.mixture import FREEDOM, Fit, Mixture

# Covers float32's rounding, which varies with the size of the batch.
SLACK = 0.02
# For so few tuples, it is the number of numpy calls that counts, and not their size.
_FEW = 32


def exact_scores(regimes: Mixture, fit: Fit) -> Floats:
    """(3, n), for complete tuples."""
    best, each = fit.log_density.argmax(axis=0), np.arange(fit.log_density.shape[1])
    residual = np.abs(fit.pull[best, :, each]) / np.sqrt(regimes.sharpness)[best]
    distance = np.sqrt(fit.distance[best, each])
    return np.array([-fit.log_density[best, each], distance, residual.max(axis=1, initial=0)])


@dataclass(frozen=True)
class Screen:
    """Affine maps in float32. white: (k·d, d + 1). residual: (k, d, d + 1). base: (k, 1)."""

    regimes: Mixture
    white: Floats
    residual: Floats
    base: Floats

    @classmethod
    def of(cls, regimes: Mixture) -> "Screen":
        def affine(matrices: Floats) -> Floats:
            shift = -matrices @ regimes.mean[:, :, None]
            return np.concatenate([matrices, shift], axis=2).astype(np.float32)

        count, width = regimes.mean.shape
        sharpness = regimes.sharpness[:, :, None]
        white = affine(regimes.whitening).reshape(count * width, width + 1)
        constant = regimes.normaliser[width] + (FREEDOM + width) / 2 * np.log(FREEDOM)
        base = (regimes.base + constant).astype(np.float32)[:, None]
        return cls(regimes, white, affine(regimes.precision / np.sqrt(sharpness)), base)

    def scores(self, x: Floats) -> Floats:
        """`exact_scores` to within SLACK, with an infinity if rounding might change the regime."""
        count, (width, size) = len(self.base), x.shape
        points = np.empty((width + 1, size), np.float32)
        points[:-1], points[-1] = x, 1
        distance = np.empty((count, size), np.float32)
        # Twice as many of float32 fit in the cache.
        for start in range(0, size, step := 2 * self.regimes.chunk_size):
            part = points[:, start : start + step]
            white = (self.white @ part).reshape(count, width, part.shape[1])
            np.einsum("kdn,kdn->kn", white, white, out=distance[:, start : start + step])
        density = distance + np.float32(FREEDOM)
        np.log(density, out=density)
        density *= -(FREEDOM + width) / 2
        density += self.base
        top, scores = np.maximum.reduce(density), np.empty((3, size), np.float32)
        claims = (density >= top - SLACK).view(np.uint8)
        # Where one regime alone claims a tuple, the greatest of these is that regime.
        home = np.maximum.reduce(claims * self._numbers)
        np.negative(top, out=scores[0])
        np.sqrt(distance[home, np.arange(size)], out=scores[1])
        scores[2] = self._worst_residual(points, home)
        scores[2][np.add.reduce(claims, dtype=np.uint8) != 1] = np.inf
        return scores

    @cached_property
    def _numbers(self) -> Ints:
        return np.arange(len(self.base), dtype=np.uint8)[:, None]

    def _worst_residual(self, points: Floats, home: Ints) -> Floats:
        """(n,), each in its home regime."""
        if len(home) <= _FEW:
            residual = np.matvec(self.residual.take(home, 0), points.T)
            return np.asarray(np.maximum.reduce(np.abs(residual), axis=1, initial=0))
        order, start, worst = np.argsort(home, kind="stable"), 0, np.empty(len(home), np.float32)
        points = points.take(order, axis=1)
        for regime, many in enumerate(np.bincount(home).tolist()):
            if many:
                some = slice(start, start := start + many)
                residual = self.residual[regime] @ points[:, some]
                worst[order[some]] = np.abs(residual, out=residual).max(axis=0, initial=0)
        return worst
