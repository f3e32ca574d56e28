"""The parts of the speed benchmark that need no broker: how costs grow with the job."""

import json
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.speed_loads import numbers
from benchmarks.speed_rivals import peak_megabytes
from benchmarks.tables import header, row
from tests.streams import batch, monitor
from whydrift.exemplars.description import describe_exemplars
from whydrift.exemplars.kernel import WIDTHS


def frame(size, width=20, seed=0):
    return pd.DataFrame(numbers(size, width, seed)).add_prefix("x")


def best_of(work):
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7))


def exemplars():
    points = numbers(2000)
    kernel = best_of(lambda: sum(rbf_kernel(points, gamma=0.5 / width**2) for width in WIDTHS))
    header("Exemplars for windows of", "CPU time", "Of scikit-learn's kernel matrix")
    for size in (1000, 1_000_000):
        engine, rows = monitor(frame(10_000), window={"size": size}), frame(1000, seed=1)
        engine.start()
        engine.process(batch(rows.loc[np.arange(size) % 1000]))
        status = engine.status()
        reference, samples = status.reference, (status.reference.rows, status.window_rows)
        work = partial(describe_exemplars, reference.space, reference.penalty, samples)
        cost = best_of(partial(work, engine.settings, status.policy))
        row(f"{size:,}", f"{1000 * cost:.0f} ms", f"{cost / kernel:.2f}")


def growth():
    header("The engine alone", "Learning", "CPU time a tuple", "Peak MB allocated")
    for name, tuples, window, width in (
        ("500,000 tuples, windows of 50,000, 20 attributes", 500_000, 50_000, 20),
        ("ten times the tuples", 5_000_000, 50_000, 20),
        ("ten times the tuples and the window", 5_000_000, 500_000, 20),
        ("ten times the attributes", 500_000, 50_000, 200),
    ):
        reference, rows = batch(frame(10_000, width)), frame(50_000, width, seed=1)
        figures = []
        for traced in (False, True):
            if traced:
                tracemalloc.start()
            engine = monitor(reference, window={"size": window}, learning="continuous")
            began = time.process_time()
            engine.start()
            learned, spent = time.process_time() - began, 0.0
            for start in range(0, tuples, 5000):
                part = batch(rows[start % 50_000 :][:5000], start=start)
                began = time.process_time()
                engine.process(part)
                spent += time.process_time() - began
            figures.append((learned, spent, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
        (learned, spent, _), (*_, peak) = figures
        row(name, f"{learned:.1f} s", f"{1e6 * spent / tuples:.1f} µs", f"{peak / 1e6:.0f}")


def replay():
    header("`replay` of a Parquet file, 8 attributes", "Seconds", "Peak MB")
    for size in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder, Path(folder, "events").open("w+") as events:
            frame(size, 8).to_parquet(path := Path(folder, "stream.parquet"))
            command = [sys.executable, "-m", "whydrift", "replay", path, "--format", "json"]
            began, peak = time.monotonic(), 0.0
            process = subprocess.Popen([*command, "--set", "window.size=20000"], stdout=events)
            while process.poll() is None:
                # A process that has just ended has no such figure.
                with suppress(IndexError):
                    peak = peak_megabytes(process.pid)
                time.sleep(0.2)
            events.seek(0)
            assert json.loads(events.readlines()[-1])["tuples"] == size
        row(f"{size:,} rows", f"{time.monotonic() - began:.0f}", f"{peak:.0f}")
