"""How far each attribute is wont to stray from the reference, at each hour of the week.

A reference of one weekday, or a shuffled file, knows nothing of nights and weekends. So a drift
that ends by itself is remembered by the hours that it took up, and is excused when they come again.
One that does not end is never remembered.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from whydrift.checks.finding import HOUR, WEEK
from whydrift.data.arrays import Floats, Ints

_HOURS = 168
# An hour's leeway covers summer time, and a margin in Cohen's h covers a slightly busier night.
_LEEWAY = np.array([-1, 0, 1])
_MARGIN, _SLACK = 1.25, 0.05
# What has happened on this many days of the week is daily. Two might be the weekend.
_DAILY = 3


def _hours(start: float, end: float) -> Ints:
    first, last = sorted((int(start // HOUR), int(end // HOUR)))
    return np.arange(max(first, last - _HOURS + 1), last + 1) % _HOURS


@dataclass
class Episode:
    began: float
    effects: Floats = field(default_factory=lambda: np.zeros(_HOURS, np.float32))


@dataclass
class Calendar:
    """habits: (168,) each attribute's effects in past episodes. episodes: those going on now."""

    began: float = math.nan
    habits: dict[str, Floats] = field(default_factory=dict)
    episodes: dict[str, Episode] = field(default_factory=dict)

    def observe(
        self, effects: dict[str, float], astray: set[str], start: float, end: float
    ) -> None:
        """effects: each attribute's between these times. astray: those that have not come back."""
        self.began = start if math.isnan(self.began) else self.began
        hours = _hours(start, end)
        for name, effect in effects.items():
            episode = self.episodes.setdefault(name, Episode(start))
            episode.effects[hours] = np.maximum(episode.effects[hours], effect)
        self.remember(self.episodes.keys() - astray)

    def remember(self, names: Collection[str]) -> None:
        """These attributes have come back to the reference."""
        for name in [name for name in names if name in self.episodes]:
            self.habits[name] = np.maximum(
                self.habits.get(name, 0), self.episodes.pop(name).effects
            )

    def forget(self, names: Collection[str]) -> None:
        for name in names:
            self.habits.pop(name, None)
            self.episodes.pop(name, None)

    def excuses(self, name: str, effect: float, time: float, warned: bool) -> bool:
        """warned: it has a warning open, which a margin would close while it still creeps on."""
        episode = self.episodes.get(name)
        if name not in self.habits or (episode and abs(time - episode.began) >= WEEK):
            return False
        habit, hours = self.habits[name], int(time // HOUR) + _LEEWAY
        days = np.sort(habit.reshape(7, 24)[:, hours % 24].max(axis=1))
        daily = days[-1 if abs(time - self.began) < WEEK else -_DAILY]
        wont = max(habit[hours % _HOURS].max(), daily)
        return bool(wont and effect <= (1 if warned else _MARGIN) * wont + _SLACK)
