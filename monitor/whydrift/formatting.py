"""How times, shares and names are written into events."""

import re
from ast import literal_eval
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from whydrift.data.arrays import Floats
from whydrift.data.values import cut
from whydrift.events import Share

# The end of the year 9999.
LATEST_TIME = 253402300799.0
# Shares have four digits.
_PARTS = 10_000
_MOST_LISTED = 20
_LITERAL = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


def timestamps(times: Floats) -> list[str | None]:
    known = (times >= 0) & (times <= LATEST_TIME)
    if not known.any():
        return [None] * len(times)
    moments = np.rint(np.where(known, times, 0) * 1000).astype("datetime64[ms]")
    texts = np.datetime_as_string(moments, timezone="UTC").astype(object)
    return list(np.where(known, texts, np.array(None)).tolist())


def timestamp(time: float | None) -> str | None:
    return None if time is None else timestamps(np.array([time]))[0]


def rounded_shares(shares: Floats, starts: Sequence[int]) -> list[float]:
    """Runs of falling shares, cut to four digits. The first of each takes up the slack.

    >>> rounded_shares(np.array([1 / 3, 1 / 3, 1 / 3, 1.0]), [0, 3])
    [0.3334, 0.3333, 0.3333, 1.0]
    """
    # The nudge keeps 0.3 from becoming 0.2999.
    parts = np.floor(shares * _PARTS + 1e-3)
    parts[starts] += _PARTS - np.add.reduceat(parts, starts)
    return list((parts / _PARTS).tolist())


def shares(weights: Mapping[str, float]) -> list[Share]:
    """In falling order and summing to 1, without those under a hundredth."""
    least = min(sum(weights.values()) / 100, max(weights.values(), default=0))
    kept = {name: weight for name, weight in weights.items() if weight > 0 and weight >= least}
    if not kept:
        return []
    total = sum(kept.values())
    names = sorted(kept, key=lambda name: (-int(kept[name] / total * _PARTS + 1e-3), name))
    parts = rounded_shares(np.array([kept[name] / total for name in names]), [0])
    return [Share(attribute=name, share=part) for name, part in zip(names, parts, strict=True)]


def digits(value: float, count: int = 4) -> float:
    return float(f"{value:.{count}g}")


def quoted(text: str) -> str:
    return f"“{cut(text)}”"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(repr(name[:100]) for name in names[:_MOST_LISTED]) + more


def relisted(text: str, rename: Callable[[list[str]], list[str]]) -> str:
    """The text, with other names in each run that `listed` wrote.

    >>> relisted("it's without 'a', 'b', so", lambda names: names[:1])
    "it's without 'a', so"
    """

    def rewrite(run: re.Match[str]) -> str:
        return listed(rename([literal_eval(name) for name in re.findall(_LITERAL, run[0])]))

    return re.sub(rf"(?<!\w){_LITERAL}(?:, {_LITERAL})*", rewrite, text)
