"""Dating the start of a change in a series of yes-or-no flags."""

from collections.abc import Callable

import numpy as np

from whydrift.data.arrays import Bools, Floats

Detector = Callable[[Floats], int | None]
"""A change detector. It is given a series in units of its steady spread, oldest first, that ends
in a lasting change. It returns the index at which that change began, or None if it sees none."""

# A detector reads about this many means, which keeps it quick and its series near normal.
_POINTS = 120
# No share is taken to be nearer to 0 or 1, or one stray flag would be endless evidence.
LEAST_SHARE = 0.001


def log_odds(flags: Bools, usual: float, changed: float) -> Floats:
    """For each flag, the log likelihood ratio of the `changed` share against the `usual` one."""
    usual, changed = np.clip([usual, changed], LEAST_SHARE, 1 - LEAST_SHARE)
    odds: Floats = np.where(flags, np.log(changed / usual), np.log((1 - changed) / (1 - usual)))
    return odds


def divergence(count: Floats, size: Floats, usual: Floats | float) -> Floats:
    """The log likelihood ratio of `count` flags in `size` rows: their own share against `usual`."""
    usual = np.clip(usual, LEAST_SHARE, 1 - LEAST_SHARE)
    share = np.clip(count / np.maximum(size, 1), 1e-9, 1 - 1e-9)
    rest = (size - count) * np.log((1 - share) / (1 - usual))
    return np.asarray(count * np.log(share / usual) + rest)


def likeliest_start(flags: Bools, usual: float) -> int:
    """The row from which the share has most surely been other than `usual`.

    >>> likeliest_start(np.arange(100) >= 70, 0.01)
    70
    """
    counts = np.cumsum(flags[::-1], dtype=float)
    return len(flags) - 1 - int(divergence(counts, np.arange(1.0, len(flags) + 1), usual).argmax())


def date_onset(flags: Bools, usual: float, detector: Detector) -> int:
    """The row at which the flags' share left its `usual` value, by the detector if it can tell."""
    likeliest = likeliest_start(flags, usual)
    # As much again from before the change, and as much once more in case it began earlier.
    first = max(likeliest - 2 * (len(flags) - likeliest), 0)
    flags = flags[first:]
    starts = np.arange(0, len(flags), max(len(flags) // _POINTS, 1))
    series = (
        np.add.reduceat(flags, starts, dtype=float) / np.diff(starts, append=len(flags)) - usual
    )
    if len(series) < 8 or likeliest < len(flags) / 10:
        return likeliest
    # Wobbles far smaller than the change itself are not the change that we are dating.
    change = abs(flags[likeliest - first :].mean() - usual)
    index = detector(series / max(np.std(np.diff(series)) / np.sqrt(2), change / 4, 1e-9))
    return likeliest if index is None else first + int(starts[np.clip(index, 0, len(starts) - 1)])
