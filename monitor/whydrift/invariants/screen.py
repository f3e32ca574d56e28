"""A cheap first look at every tuple, so that only suspects cost the exact terms.

A tuple has three screening scores: how unlikely it is, how far it lies from the regime that claims
it, and how far its worst number lies from what that regime expects.
"""

from dataclasses import dataclass

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.invariants.mixture import FREEDOM, Fit, Mixture

# Covers float32's rounding, which varies with the size of the batch.
SLACK = 0.02


def exact_scores(regimes: Mixture, fit: Fit) -> Floats:
    """(3, n), for complete tuples."""
    best, each = fit.log_density.argmax(axis=0), np.arange(fit.log_density.shape[1])
    sharpness = np.diagonal(regimes.precision, axis1=1, axis2=2)
    residual = np.abs(fit.pull[best, :, each]) / np.sqrt(sharpness)[best]
    distance = np.sqrt(fit.distance[best, each])
    return np.stack([-fit.log_density[best, each], distance, residual.max(axis=1, initial=0)])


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
        sharpness = np.diagonal(regimes.precision, axis1=1, axis2=2)[:, :, None]
        white = affine(regimes.whitening).reshape(count * width, width + 1)
        base = (regimes.base + regimes.normaliser[width]).astype(np.float32)[:, None]
        return cls(regimes, white, affine(regimes.precision / np.sqrt(sharpness)), base)

    def scores(self, x: Floats) -> Floats:
        """`exact_scores` to within SLACK, or infinity where rounding might change the regime."""
        count, (width, size) = len(self.base), x.shape
        points = np.ones((width + 1, size), np.float32)
        points[:-1] = x
        distance = np.empty((count, size), np.float32)
        for rows in self.regimes.chunks(size):
            part = points[:, rows]
            white = (self.white @ part).reshape(count, width, part.shape[1])
            np.einsum("kdn,kdn->kn", white, white, out=distance[:, rows])
        density = self.base - np.log(1 + distance / FREEDOM) * ((FREEDOM + width) / 2)
        top = density.max(axis=0)
        claims = density >= top - SLACK
        scores = np.full((3, size), np.inf, np.float32)
        scores[0] = np.where(claims.sum(axis=0) == 1, -top, np.inf)
        for regime, claimed in enumerate(claims):
            own = np.flatnonzero(claimed)
            scores[1, own] = np.sqrt(distance[regime, own])
            residual = self.residual[regime] @ points.take(own, axis=1)
            scores[2, own] = np.abs(residual, out=residual).max(axis=0, initial=0)
        return scores
