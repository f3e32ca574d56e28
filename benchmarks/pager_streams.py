"""Streams in their real time order, for the pager's benchmark."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pandas as pd

HOUR, DAY = 3600, 86_400
_MONDAY = 1_704_067_200.0
_ZONES = {"centre": 0.34, "north": 0.22, "harbour": 0.16, "campus": 0.13, "airport": 0.15}


@dataclass(frozen=True)
class Stream:
    """rows: with the event time, in seconds, as their index.

    numbers, categories: the attributes that faults may be put in.
    """

    name: str
    rows: pd.DataFrame
    numbers: tuple[str, ...]
    categories: tuple[str, ...]


def flights():
    """Three months of departures from New York, with their storms, nights and new timetables."""
    table = pd.read_csv(files("whydrift.demo") / "flights.csv.gz")
    when = pd.to_datetime(table.pop("scheduled_at")) - pd.Timestamp(0)
    rows = table.set_index(when.dt.total_seconds().to_numpy()).sort_index(kind="stable")
    numbers = ("dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "distance")
    return Stream("flights", rows, numbers, ("carrier", "origin"))


def _arrivals(rng, days, a_day):
    """Two rush hours on weekdays, late nights at weekends, slow growth, and one quiet holiday."""
    day, hour = np.divmod(np.arange(days * 24), 24)

    def peak(at, width):
        return np.exp(-((((hour - at + 12) % 24 - 12) / width) ** 2))

    weekday = 0.15 + peak(8, 1.5) + peak(18, 2) + 0.5 * peak(13, 4)
    weekend = 0.15 + 0.5 * peak(14, 4) + 0.6 * peak(23, 2.5)
    rate = np.where(_is_off(day), weekend, weekday) * (1 + 0.002 * day)
    rate *= rng.lognormal(0, 0.08, days)[day]
    counts = rng.poisson(rate * a_day * days / rate.sum())
    return np.sort(HOUR * (np.repeat(np.arange(len(rate)), counts) + rng.random(counts.sum())))


def _is_off(day):
    return (day % 7 >= 5) | (day == 37)


def rides(seed, days=70, a_day=1200, rise=0.0):
    """Taxi rides in which nothing breaks, though much changes.

    The app has a release every two weeks, which riders take up over some days. Rain slows traffic
    on one day in seven, and a new way to pay starts in week 5.

    rise: of the tariff, in week 7. It is meant, but it breaks an exact formula just as a bug would.
    """
    rng = np.random.default_rng(seed)
    seconds = _arrivals(rng, days, a_day)
    size, day, hour = len(seconds), (seconds // DAY).astype(int), seconds / HOUR % 24
    off, rain = _is_off(day), (rng.random(days) < 1 / 7)[day]
    rush = ~off & ((abs(hour - 8.5) < 1.5) | (abs(hour - 18) < 1.5))
    zone = rng.choice(list(_ZONES), size, p=list(_ZONES.values()))
    zone[(zone == "campus") & off & (rng.random(size) < 0.7)] = "centre"
    km = rng.lognormal(np.where(zone == "airport", 2.9, 1.3 + 0.25 * off), 0.45).round(2)
    minutes = (2 + km * rng.lognormal(0.6 + 0.4 * rush + 0.15 * rain, 0.15)).round(1)
    fare = ((3 + 1.4 * km + 0.3 * minutes) * np.where(day >= 45, 1 + rise, 1)).round(2)
    payment = rng.choice(["card", "cash", "account"], size, p=[0.6, 0.25, 0.15])
    payment[rng.random(size) < np.clip((seconds / DAY - 30) / 100, 0, 0.12)] = "wallet"
    tips = (payment != "cash") & (rng.random(size) < 0.6)
    release = np.maximum((seconds / DAY + 4 - rng.exponential(2.5, size)) // 14, 0).astype(int)
    rows = {
        "zone": zone,
        "payment": payment,
        "platform": rng.choice(["android", "ios", "web"], size, p=[0.5, 0.4, 0.1]),
        "app": np.char.add("v2.", release.astype(str)),
        "km": km,
        "minutes": minutes,
        "wait": rng.gamma(3, 60 + 40 * rush + 30 * rain).round(),
        "fare": fare,
        "tip": (tips * fare * rng.uniform(0.05, 0.2, size)).round(2),
        "rating": np.where(rng.random(size) < 0.4, np.nan, 5 - rng.binomial(4, 0.12, size)),
    }
    numbers, categories = ("km", "minutes", "wait", "fare", "tip"), ("zone", "platform")
    return Stream("rides", pd.DataFrame(rows, _MONDAY + seconds), numbers, categories)
