"""Is it a pager that can be left on? `python -m benchmarks.pager [quiet] [faults] [file]`.

Replays streams in time order at default settings, and prints the first tables of docs/quality.md.
Every stream is seeded, so a run repeats exactly. `--details` lists each miss and each other page.
"""

import argparse
import os
from dataclasses import dataclass

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd

from benchmarks.pager_faults import SPACING, Fault, Injector
from benchmarks.pager_streams import DAY, flights, rides
from benchmarks.tables import header, row
from tests.streams import batch, blamed, of_type, replay

MONTH = 30 * DAY
QUIET_COLUMNS = ("Days", "Pages", "A month", "Time paging", "Warnings a month", "Tuple alerts")
FAULT_COLUMNS = ("Paged", "Median delay", "Right kind", "Right `where`", "Closed by itself")


@dataclass
class Incident:
    opened: dict
    closed: dict | None

    def __str__(self):
        said = self.opened
        return f"tuple {said['tuples_seen']:,}, {said['kind']}: {said['summary']}"


@dataclass
class Outcome:
    """delay: in tuples of the whole stream, from the fault's start to its page."""

    stream: str
    fault: Fault
    page: Incident | None = None
    delay: int = 0
    closed: bool = False

    @property
    def right_kind(self):
        return self.page.opened["kind"] == self.fault.kind

    @property
    def right_where(self):
        return self.page.opened["where"] == self.fault.where


def watch(rows, reference=None):
    """Every event of a monitor that has been told nothing but the event time."""
    return replay(batch(rows, rows.index.to_numpy(float)), reference)


def incidents(events, severity):
    own = [event for event in of_type(events, "incident") if event["severity"] == severity]
    closed = {event["incident"]: event for event in own if event["state"] == "closed"}
    return [Incident(e, closed.get(e["incident"])) for e in own if e["state"] == "opened"]


def seconds(event):
    return pd.Timestamp(event["timestamp"]).timestamp()


def time_open(pages, end):
    """The seconds for which at least one was open."""
    total, reached = 0.0, -np.inf
    for page in pages:
        close = seconds(page.closed) if page.closed else end
        total += max(close - max(seconds(page.opened), reached), 0)
        reached = max(reached, close)
    return total


def untouched(name, rows, notes, reference=None):
    events, span = watch(rows, reference), rows.index[-1] - rows.index[0]
    pages, summary = incidents(events, "critical"), events[-1]
    notes += [f"{name}: {page}" for page in pages]
    row(
        name,
        f"{span / DAY:.0f}",
        len(pages),
        f"{len(pages) * MONTH / span:.1f}",
        f"{time_open(pages, rows.index[-1]) / span:.1%}",
        f"{len(incidents(events, 'warning')) * MONTH / span:.1f}",
        f"{summary['alerts'] / summary['checked']:.2%}",
    )


def quiet(seeds, notes):
    header("Untouched stream", *QUIET_COLUMNS)
    untouched("flights", flights().rows, notes)
    for seed in seeds:
        untouched(f"rides, seed {seed}", rides(seed).rows, notes)
    untouched("rides, with a 6% tariff rise", rides(seeds[0], rise=0.06).rows, notes)


def file(seeds, notes):
    """A training set as people save one: shuffled, and with no time. The stream is what follows."""
    header("Against a shuffled file", *QUIET_COLUMNS)
    for stream in (flights(), rides(seeds[0])):
        past = stream.rows.index < stream.rows.index[0] + 28 * DAY
        training = stream.rows[past].sample(frac=1, random_state=seeds[0])
        untouched(stream.name, stream.rows[~past], notes, training)


def names(page, fault):
    """Whether a page is about this fault: by its first attribute, or by its kind if it has none."""
    if fault.attributes:
        return bool(blamed(page.opened) & set(fault.attributes))
    return page.opened["kind"] == fault.kind


def judge(name, fault, times, pages):
    """Takes the fault's page out of `pages`. It must open while the fault lasts."""
    start, end = np.searchsorted(times, [fault.start, fault.end])
    for page in pages:
        if start < page.opened["tuples_seen"] <= end and names(page, fault):
            pages.remove(page)
            closed = bool(page.closed) and page.closed["resolution"] == "recovered"
            in_time = closed and end <= page.closed["tuples_seen"] <= start + SPACING
            return Outcome(name, fault, page, int(page.opened["tuples_seen"] - start), in_time)
    return Outcome(name, fault)


def figures(outcomes):
    paged = [outcome for outcome in outcomes if outcome.page]
    return (
        f"{len(paged)} of {len(outcomes)}",
        f"{np.median([outcome.delay for outcome in paged]):,.0f}" if paged else "",
        sum(outcome.right_kind for outcome in paged),
        sum(outcome.right_where for outcome in paged),
        sum(outcome.closed for outcome in paged),
    )


def shortfall(outcome, times):
    fault, page = outcome.fault, outcome.page
    if page and outcome.right_kind and outcome.right_where and outcome.closed:
        return None
    start, end = np.searchsorted(times, [fault.start, fault.end])
    what = f"{fault.name} {[*fault.attributes]} {fault.where}, tuples {start:,} to {end:,}"
    if page is None:
        return f"missed {what}"
    closed = page.closed and f"{page.closed['resolution']} at {page.closed['tuples_seen']:,}"
    return f"{what}; {closed or 'never closed'}; {page}"


def faults(seeds, notes):
    outcomes, others = [], {}
    for seed in seeds:
        for stream in (flights(), rides(seed)):
            broken, label = Injector(stream, seed), f"{stream.name}, seed {seed}"
            times = broken.rows.index.to_numpy()
            pages = incidents(watch(broken.rows), "critical")
            own = [judge(stream.name, fault, times, pages) for fault in broken.faults]
            outcomes += own
            others[stream.name] = others.get(stream.name, 0) + len(pages)
            notes += [f"{label}: {note}" for each in own if (note := shortfall(each, times))]
            notes += [f"{label}: another page at {page}" for page in pages]
    header("Stream with faults", *FAULT_COLUMNS, "Other pages")
    for name, count in others.items():
        row(name, *figures([each for each in outcomes if each.stream == name]), count)
    row("both", *figures(outcomes), sum(others.values()))
    header("Fault", *FAULT_COLUMNS)
    for name in sorted({each.fault.name for each in outcomes}):
        row(name, *figures([each for each in outcomes if each.fault.name == name]))


def main():
    parts = {part.__name__: part for part in (quiet, faults, file)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4])
    parser.add_argument("--details", action="store_true")
    options, notes = parser.parse_args(), []
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or parts:
        parts[name](options.seeds, notes)
    if options.details:
        print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
