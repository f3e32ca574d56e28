"""Has a window drifted? Each indicator's share is held against its spread in the reference."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from whydrift.data.arrays import Bools, Floats
from whydrift.drift.baseline import Baseline, Spread, angle
from whydrift.drift.indicators import Indicators

FALSE_VERDICT_RATE = 0.01
# With fewer, the normal approximation of a share fails.
FEWEST_TUPLES = 30
FEWEST_IN_SEGMENT = 10
# Cohen calls h = 0.2 small: a quarter of a standard deviation, or a share going from 50% to 60%.
_LEAST_SHIFT = 0.2
# Missing, faulty, new and ill-fitting values matter sooner: from none to about 1 in 200.
_LEAST_BREAKAGE = 0.14
# Over several windows a rare thing matters when it is this many times as common, down to this h.
_RARE_FACTOR, _LEAST_RARE = 2.0, 0.1


@dataclass(frozen=True)
class Reading:
    """A window, or one segment of it. share: (indicators,) over `size` rows.

    budget: its part of FALSE_VERDICT_RATE.
    short: how many times fewer tuples it has than the reference's windows had.
    lasted: (indicators,) for how many windows each will have been unusual, if it is so now.
    pooled: it is of several windows, which is enough to be sure of rare things.
    """

    share: Floats
    size: float
    budget: float
    short: float
    lasted: Floats
    pooled: bool = False


@dataclass(frozen=True)
class Verdict:
    """weight: (a,) for a drifted window, how far each attribute has moved.

    The rest is (indicators,). effect: Cohen's h. nearness: 1 where that would count as drift.
    lasted: for how many windows it has been unusual.
    """

    drift: bool
    p_value: float
    weight: Floats
    share: Floats
    effect: Floats
    nearness: Floats
    lasted: Floats


def verdict(indicators: Indicators, baseline: Baseline, window: Reading, mute: Bools) -> Verdict:
    attribute, share, size = indicators.attribute, window.share, window.size
    either_way = indicators.of_kind("low", "high", "value", "missing")
    breakage = indicators.of_kind("misfit", "missing", "faulty", "new")
    tests, freedom = (len(share) + either_way.sum()) / window.budget, 2 * (baseline.blocks - 1)
    critical = -stdtrit(freedom, FALSE_VERDICT_RATE / tests)
    # Blocks seem to differ by this much through chance alone, which would drown a rare thing.
    doubt = window.pooled * baseline.blocks / baseline.rows * np.sqrt(4 / freedom)

    def against(spread: Spread) -> Floats:
        """Each indicator's effect, its standard error, and the effect that would count as drift."""
        effect = angle(share * size, size) - angle(spread.share * size, size)
        effect = np.where(either_way, np.abs(effect), np.maximum(effect, 0))
        effect[mute[attribute] | ((share >= spread.least) & (share <= spread.most))] = 0
        excess = np.maximum(spread.excess - doubt, 0) * (window.short + 1 / baseline.blocks)
        error = np.sqrt(1 / size + 1 / baseline.rows + excess)
        least = np.where(breakage, _LEAST_BREAKAGE, _LEAST_SHIFT)
        if window.pooled:
            raised = np.minimum(_RARE_FACTOR * spread.share, 1)
            rise = 2 * (np.arcsin(np.sqrt(raised)) - np.arcsin(np.sqrt(spread.share)))
            rare = (raised < 1) & (share > spread.share) & ~breakage
            least = np.where(rare, np.clip(rise, _LEAST_RARE, least), least)
        return np.stack([effect, error, np.maximum(critical * error, least)])

    usual = against(baseline.usual)
    lasted = np.where(usual[0] >= usual[2], window.lasted, 0)
    effect, error, bar = np.where(lasted > baseline.patience, usual, against(baseline.ever))
    p_value = float(min(stdtr(freedom, -(effect / error).max()) * tests, 1))
    moved = np.where(effect >= bar, effect, 0)
    weight = np.zeros(len(mute))
    np.maximum.at(weight, attribute, moved**2)
    return Verdict(bool(moved.any()), p_value, weight, share, effect, effect / bar, lasted)
