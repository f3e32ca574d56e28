"""What the page remembers of one monitor's events, in bounded memory.

`add` runs on the consumer's thread, so it only files events away. Everything that a reader sees
is worked out when they ask, on their own thread.
"""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

from whydrift.checks.tuples import worst
from whydrift.engine.status import Status
from whydrift.events import AnyEvent, IncidentEvent, ReferenceEvent, TupleEvent, WindowEvent
from whydrift.privacy.policy import Policy
from whydrift.web.timeline import Point, Timeline

MOST_TUPLES = 100
RECENT_STEPS = 20
MOST_INCIDENTS = 50
# Only the latest incidents keep rows, which are what takes the memory.
INCIDENTS_WITH_ROWS = 10


def telling(tuples: Iterable[TupleEvent], incident: IncidentEvent) -> list[TupleEvent]:
    """The worst of those that blame what the incident blames, ahead of the stream's usual few."""
    shares = incident.responsibility
    blamed = {entry.attribute for entry in shares if entry.share >= shares[0].share / 4}
    groups: dict[bool, list[TupleEvent]] = {True: [], False: []}
    for event in tuples:
        groups[event.responsibility[0].attribute in blamed].append(event)
    return (worst(groups[True], MOST_TUPLES) + worst(groups[False], MOST_TUPLES))[:MOST_TUPLES]


@dataclass(frozen=True)
class IncidentRecord:
    opened: IncidentEvent
    closed: IncidentEvent | None = None
    peak_alert_ratio: float = 0.0
    tuples: list[TupleEvent] = field(default_factory=list)
    status: Status | None = None
    """The monitor at the incident's worst window: its rows, and the reference that they broke."""
    with_exemplars: Status | None = None
    """The monitor when it had the incident's most telling exemplars."""

    @property
    def id(self) -> str:
        return self.opened.incident


class History:
    """One thread adds, and any may read. Lists that are handed out are never changed again.

    With `whole_stream`, the recent tuples are the worst that there ever were.
    """

    def __init__(self, whole_stream: bool = False) -> None:
        self._ever: list[TupleEvent] | None = [] if whole_stream else None
        self._lock = threading.Lock()
        self._timeline = Timeline()
        self._incidents: list[IncidentRecord] = []
        # The worst tuples of the step in hand, and of the latest steps by where each ended.
        self._step: list[TupleEvent] = []
        self._steps: deque[tuple[int, list[TupleEvent]]] = deque(maxlen=RECENT_STEPS)
        self._floor = -1.0
        self._policy: Policy | None = None

    def add(self, events: list[AnyEvent]) -> None:
        with self._lock:
            for event in events:
                match event:
                    # In a storm nearly every alert ends here, after one comparison.
                    case TupleEvent() if event.violation > self._floor:
                        self._add_tuple(event)
                    case WindowEvent():
                        self._add_window(event)
                    case IncidentEvent():
                        self._add_incident(event)
                    case ReferenceEvent() if event.action != "learned":
                        self._forget_tuples()

    def observe(self, status: Status) -> None:
        """Keeps the rows of the open incident's worst window and of its exemplars."""
        with self._lock:
            self._follow_privacy(status)
            if status.incident is None:
                return
            # After a restart, the open incident's event was another process's.
            self._add_incident(status.incident)
            held = self._open()
            if held is None or held.id != status.incident.incident:
                return
            if held.status is None or _severity(status) > _severity(held.status):
                held = replace(held, status=status)
            if _contrast(status, held) > _contrast(held.with_exemplars, held):
                held = replace(held, with_exemplars=status)
            self._incidents[-1] = held

    def timeline(self) -> list[Point]:
        with self._lock:
            return self._timeline.points()

    def incidents(self) -> list[IncidentRecord]:
        """Newest first."""
        with self._lock:
            return self._incidents[::-1]

    def recent_tuples(self) -> list[TupleEvent]:
        with self._lock:
            earlier = self._ever or [t for _, tuples in reversed(self._steps) for t in tuples]
            candidates = self._step + earlier
        return worst(candidates, MOST_TUPLES)

    def _follow_privacy(self, status: Status) -> None:
        """What was kept before a reload hid more values may hold them, even in a formula."""
        old, self._policy = self._policy or status.policy, status.policy
        if status.policy.hides_more_than(old):
            self._forget_tuples()
            self._incidents, self._timeline = [], Timeline()
            self._ever = self._ever and []

    def _open(self) -> IncidentRecord | None:
        latest = self._incidents[-1] if self._incidents else None
        return latest if latest and latest.closed is None else None

    def _add_tuple(self, event: TupleEvent) -> None:
        self._step.append(event)
        if len(self._step) >= 2 * MOST_TUPLES:
            self._step = worst(self._step, MOST_TUPLES)
            self._floor = self._step[-1].violation

    def _forget_tuples(self) -> None:
        self._steps.clear()
        self._step, self._floor = [], -1.0

    def _add_window(self, event: WindowEvent) -> None:
        self._timeline.add(event)
        tuples = worst(self._step, MOST_TUPLES)
        self._steps.append((event.tuples_seen, tuples))
        self._step, self._floor = [], -1.0
        if self._ever is not None:
            self._ever = worst(self._ever + tuples, MOST_TUPLES)
        if held := self._open():
            self._incidents[-1] = replace(
                held,
                tuples=telling(held.tuples + tuples, held.opened),
                peak_alert_ratio=max(held.peak_alert_ratio, event.alert_ratio),
            )

    def _add_incident(self, event: IncidentEvent) -> None:
        if all(held.id != event.incident for held in self._incidents):
            self._begin(event)
        for place, held in enumerate(self._incidents):
            if held.id == event.incident and event.state == "closed":
                self._incidents[place] = replace(held, closed=event)
                self._forget_tuples()

    def _begin(self, event: IncidentEvent) -> None:
        onset = event.onset.tuples_seen
        since = [point for point in self._timeline.points() if point.tuples_seen > onset]
        steps = [tuples for end, tuples in self._steps if end > onset]
        self._incidents.append(
            IncidentRecord(
                event,
                peak_alert_ratio=max((point.alert_ratio for point in since), default=0.0),
                tuples=telling(chain(*steps), event),
            )
        )
        del self._incidents[:-MOST_INCIDENTS]
        if len(self._incidents) > INCIDENTS_WITH_ROWS:
            old = self._incidents[-INCIDENTS_WITH_ROWS - 1]
            self._incidents[-INCIDENTS_WITH_ROWS - 1] = replace(
                old, tuples=[], status=None, with_exemplars=None
            )


def _severity(status: Status) -> float:
    window = status.window
    if window is None or not window.drift:
        return -1.0
    return window.alert_ratio + (window.mmd2 or 0.0)


def _contrast(status: Status | None, incident: IncidentRecord) -> float:
    """How much the exemplars' window differs, unless they date from before the incident."""
    exemplars = status.exemplars if status else None
    if not exemplars or exemplars.tuples_seen <= incident.opened.onset.tuples_seen:
        return -1.0
    return exemplars.mmd2
