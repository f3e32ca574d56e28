"""What the page costs the consumer in an alert storm, as shares of the engine's own CPU time.

Usage: python benchmarks/page.py
"""

import os
import time
from dataclasses import replace
from itertools import islice

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from whydrift.decode.frames import from_frame
from whydrift.demo.flights import Flights
from whydrift.engine.monitor import Monitor
from whydrift.plugins import load_plugin
from whydrift.settings.monitor import MonitorSettings
from whydrift.web.history import History
from whydrift.web.overview import evidence, overview

BATCH, BATCHES, REFRESHES = 5000, 60, 20


def main() -> None:
    flights, history = Flights(), History()
    settings = MonitorSettings.model_validate({"window": {"size": 20_000}})
    reference = from_frame(list(flights.warmup()))
    monitor = Monitor(settings, load_plugin("detector", "page-hinkley"), reference_rows=reference)
    monitor.start()
    broken = from_frame(list(islice(flights.in_kilometres(), BATCH)))
    engine = remembering = 0.0
    for number in range(BATCHES):
        began = time.process_time()
        events = monitor.process(replace(broken, offset=broken.offset + number * BATCH))
        status = monitor.status()
        checked = time.process_time()
        history.add(events)
        history.observe(status)
        engine += checked - began
        remembering += time.process_time() - checked
    print(f"{status.totals.alerts:,} alerts in {status.totals.tuples:,} tuples")
    print(f"history: {remembering / engine:.1%} of the engine's time")

    began = time.process_time()
    for _ in range(REFRESHES):
        shown = evidence(status, history, overview(status, history)["incident"]["id"])
        shown.top_tuples(10), shown.kinds_of_row(), shown.then_and_now(None, None), shown.describe()
    print(f"every view, once: {1000 * (time.process_time() - began) / REFRESHES:.0f} ms")


if __name__ == "__main__":
    main()
