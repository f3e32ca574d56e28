"""The ways in that need no broker, each against a library that does the nearest thing."""

import csv
import gzip
import json
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from river import anomaly
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks.speed_loads import flights_in_order, records
from benchmarks.tables import header, row
from tests.streams import monitor
from whydrift import RiverDetector, learn
from whydrift.decode.frames import from_frame

_FILE_ROWS = {"small": 25_000, "large": 100_000}
_QUARTERS = {"small": 1, "large": 4}
_TIMES = {"flights": "scheduled_at", "orders": "created_at"}
_REFERENCE_ROWS = {"small": 2000, "large": 10_000}
_SCORED, _RUN = 5000, 500
_FRAME_ROWS = {"small": 2000, "large": 50_000}


def least_cpu(work, repeat=3):
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeat))


@dataclass
class Local:
    """loads, sizes: the rows that are wanted. year: stands in for the large file of flights."""

    loads: list[str]
    sizes: list[str]
    year: Path | None = None

    def file(self):
        header("`replay` of", "Rows", "Only reading", "whydrift", "Times the reading", "Peak MB")
        for kind, size in product(self.loads, self.sizes):
            with tempfile.TemporaryDirectory() as folder:
                path = self._written(kind, size, Path(folder))
                rows, reading = _read(path), least_cpu(lambda path=path: _read(path))
                times = ["--set", f"event_time={_TIMES[kind]}"] if kind in _TIMES else []
                command = [sys.executable, "-m", "whydrift", "replay", path, *times]
                cpu, peak = _spent(command)
            name = f"{kind}, {'CSV' if path.suffix == '.csv' else 'JSON Lines'}"
            row(name, f"{rows:,}", f"{reading:.2f} s", f"{cpu:.1f} s", f"{cpu / reading:.0f}", peak)

    def _written(self, kind, size, folder):
        path = folder / f"{kind}.{'jsonl' if kind == 'orders' else 'csv'}"
        if (kind, size) == ("flights", "large") and self.year:
            content = self.year.read_bytes()
            path.write_bytes(gzip.decompress(content) if self.year.suffix == ".gz" else content)
        elif kind == "flights":
            flights_in_order(_QUARTERS[size]).to_csv(path, index=False)
        elif kind == "orders":
            path.write_text(
                "".join(f"{json.dumps(r)}\n" for r in records(kind)[: _FILE_ROWS[size]])
            )
        else:
            pd.DataFrame(records(kind)[: _FILE_ROWS[size]]).to_csv(path, index=False)
        return path

    def learning(self):
        header("Learning from", "Rows", "scikit-learn's mixture", "whydrift", "Times the mixture")
        for kind, size in product(self.loads, self.sizes):
            tuples = records(kind)[: _REFERENCE_ROWS[size]]
            rows, points = from_frame(tuples), _scaled(tuples).to_numpy()
            mixture = GaussianMixture(16, tol=0, max_iter=50, random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                theirs = least_cpu(lambda mixture=mixture, points=points: mixture.fit(points))
            ours = least_cpu(lambda rows=rows: monitor(rows).start())
            row(kind, f"{len(rows):,}", f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.1f}")

    def frame(self):
        """`violations` and `verdict` are made when first asked for, on top of the check."""
        header("A frame of", "Rows", "Isolation Forest", "`check`", "`violations`", "`verdict`")
        known = _REFERENCE_ROWS["large"]
        for kind, size in product(self.loads, self.sizes):
            tuples = records(kind)[: known + _FRAME_ROWS[size]]
            table, points = pd.DataFrame(tuples), _scaled(tuples).to_numpy()
            forest, model = (
                IsolationForest(random_state=0).fit(points[:known]),
                learn(table[:known]),
            )
            theirs = least_cpu(partial(forest.score_samples, points[known:]))
            ours, result = (
                [least_cpu(partial(model.check, table[known:]))],
                model.check(table[known:]),
            )
            ours += [least_cpu(partial(getattr, result, n), 1) for n in ("violations", "verdict")]
            ratios = (f"{seconds / theirs:.1f}" for seconds in ours)
            row(kind, f"{len(tuples) - known:,}", f"{1000 * theirs:.0f} ms", *ratios)

    def one_by_one(self):
        header("One by one", "Warm-up", "HalfSpaceTrees", "whydrift", "Times HalfSpaceTrees")
        for kind, size in product(self.loads, self.sizes):
            warmup = _REFERENCE_ROWS[size]
            tuples = records(kind)[: warmup + 1000 + _SCORED]
            runs = zip(
                _runs(anomaly.HalfSpaceTrees(seed=0), _scaled(tuples).to_dict("records")),
                _runs(RiverDetector(reference={"warmup": warmup}), tuples),
                strict=True,
            )
            theirs, ours = np.sum(list(runs), axis=0) / _SCORED
            costs = (f"{1e6 * seconds:.0f} µs" for seconds in (theirs, ours))
            row(kind, f"{warmup:,}", *costs, f"{ours / theirs:.1f}")


def _read(path):
    with path.open(newline="") as file:
        return sum(
            1 for _ in (csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))
        )


def _spent(command):
    """The CPU seconds and the peak megabytes of a whole process."""
    # A child starts with its parent's peak, so a small process is put between the two.
    waiter = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    )
    user, system, peak = subprocess.check_output([sys.executable, "-c", waiter, *command]).split()
    return float(user) + float(system), int(peak) // 1000


def _scaled(tuples):
    """Their numbers outside lists, from 0 to 1 and with no gaps, as the rivals need them."""
    table = pd.json_normalize(tuples).select_dtypes(np.number)
    return ((table - table.min()) / (table.max() - table.min())).fillna(0)


def _runs(detector, tuples):
    """The CPU seconds to score and then learn the last tuples, run by run, so rivals alternate."""
    for x in tuples[:-_SCORED]:
        detector.learn_one(x)
    for start in range(len(tuples) - _SCORED, len(tuples), _RUN):
        began = time.process_time()
        for x in tuples[start : start + _RUN]:
            detector.score_one(x)
            detector.learn_one(x)
        yield time.process_time() - began
