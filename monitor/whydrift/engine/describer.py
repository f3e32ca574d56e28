"""When exemplars are computed: every so often for the window, and at once for a new incident."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec import structs

from whydrift.data.batch import Batch
from whydrift.events import AnyEvent, ExemplarsEvent, Moment, WindowEvent
from whydrift.exemplars.description import Description, describe_exemplars
from whydrift.incidents.tracker import Incident
from whydrift.jobs import Job, Jobs
from whydrift.privacy.policy import Policy
from whydrift.reference.covers import inside
from whydrift.reference.model import Reference
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.history import window_rows
from whydrift.windows.sample import joined
from whydrift.windows.stream import Windows

# Without a clock, exemplars that are due every so often come every this many windows.
_UNTIMED_EVERY = 10
# With fewer rows on either side, a subgroup is not compared alone; and nothing is compared at all.
_FEWEST_IN_SUBGROUP, _FEWEST_ROWS = 20, 5


@dataclass
class Described:
    """latest: of the window, or of the incident that has just stood in for it, if `skip`."""

    latest: ExemplarsEvent | None = None
    skip: bool = False


@dataclass
class Describer:
    described: Described
    windows: Windows
    jobs: Jobs
    rows: Batch | None = None
    """Those of the latest exemplars."""
    wanted: Literal["all", "farthest", "none"] = "all"
    """farthest: of the windows, only that with the greatest `mmd2`, and by `farthest`."""
    _time: float = -math.inf
    _farthest: tuple[float, Callable[[], list[AnyEvent]]] | None = None

    def forget(self) -> None:
        self.described.latest = self.rows = self._farthest = None
        self.jobs.cancel("exemplars")

    def of_window(
        self,
        window: WindowEvent,
        number: int,
        now: float,
        reference: Reference,
        settings: MonitorSettings,
        policy: Policy,
    ) -> list[AnyEvent]:
        """number: of the window. now: the time that paces them."""
        if self.wanted == "none":
            return []
        every, skip, self.described.skip = settings.exemplars.every, self.described.skip, False
        if isinstance(every, int) or math.isnan(now):
            due = number % (every if isinstance(every, int) else _UNTIMED_EVERY) == 0
        else:
            due = abs(now - self._time) >= every.total_seconds()
        if skip or not due or window.p_value is None or self.jobs.busy("exemplars"):
            return []
        self._time = -math.inf if math.isnan(now) else now
        distance = window.mmd2 or 0
        if self._farthest and distance <= self._farthest[0]:
            return []
        moment = Moment(tuples_seen=window.tuples_seen, timestamp=window.timestamp)
        submit = partial(
            self._submit,
            reference,
            (reference.rows, window_rows(self.windows.history.window)),
            settings,
            policy,
            lambda found: found.event(window.monitor, window.id, reference.id, moment),
        )
        if self.wanted == "all":
            return submit()
        self._farthest = distance, submit
        return []

    def farthest(self) -> list[AnyEvent]:
        """Once the stream has ended."""
        return self._farthest[1]() if self._farthest else []

    def of_incident(
        self,
        incident: Incident,
        others: list[str],
        reference: Reference,
        settings: MonitorSettings,
        policy: Policy,
    ) -> list[AnyEvent]:
        """Its rows against the reference's like ones. others: attributes that are not its doing."""
        if self.wanted == "none":
            return []
        finding, windows = incident.finding, self.windows
        sample = joined(
            [*(closed.sample for closed in windows.history.panes), *windows.pane.samples]
        )
        since = (sample.position >= finding.onset.tuples) & (sample.position < finding.found.tuples)
        samples = reference.rows, sample.rows.take(since)
        old, new = (side.take(inside(side, finding.where)) for side in samples)
        if min(len(old), len(new)) >= _FEWEST_IN_SUBGROUP:
            samples = old, new
        if not finding.weights or len(samples[1]) < _FEWEST_ROWS:
            return []
        self.described.skip = True
        muted = {"mute": (*settings.attributes.mute, *others)}
        settings = settings.model_copy(
            update={"attributes": settings.attributes.model_copy(update=muted)}
        )
        key = incident.id

        def event(found: Description) -> ExemplarsEvent:
            base = found.event(
                settings.name, f"{settings.name}/incident/{key}", reference.id, finding.found.moment
            )
            incident.exemplars = structs.replace(base, window=None, incident=key)
            return incident.exemplars

        return self._submit(reference, samples, settings, policy, event)

    def _submit(
        self,
        reference: Reference,
        samples: tuple[Batch, Batch],
        settings: MonitorSettings,
        policy: Policy,
        event: Callable[[Description], ExemplarsEvent],
    ) -> list[AnyEvent]:
        def announce(found: Description) -> list[AnyEvent]:
            self.described.latest, self.rows = event(found), found.rows
            return [self.described.latest]

        work = partial(describe_exemplars, reference.space, reference.penalty, samples)
        return self.jobs.submit(Job("exemplars", partial(work, settings, policy), announce))
