"""The half of a monitor that one replica runs for all: windows, incidents and the reference."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from whydrift.checks.tuples import Explainer
from whydrift.checks.window import WindowCheck
from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch
from whydrift.engine.status import Status
from whydrift.events import Action, AnyEvent, ExemplarsEvent, Moment, Resolution, WindowEvent
from whydrift.exemplars.description import Description, describe_exemplars
from whydrift.incidents.onset import Detector
from whydrift.incidents.tracker import Tracker
from whydrift.jobs import Job, Jobs
from whydrift.privacy.policy import Secrets
from whydrift.privacy.redaction import all_masked, masked
from whydrift.reference.lifecycle import Life, Lifecycle, Step
from whydrift.reference.model import Reference
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.block_sample import BlockSample
from whydrift.windows.history import window_rows
from whydrift.windows.panes import Pane
from whydrift.windows.stream import Windows

# Without a clock, exemplars that are due every so often come every this many windows.
_UNTIMED_EXEMPLARS = 10


@dataclass
class EvaluatorState:
    """Each part is changed by its own methods only.

    secrets, display: the settings under which the exemplars and the open incident were written.
    """

    windows: Windows = field(default_factory=Windows)
    lifecycle: Life = field(default_factory=Life)
    verdicts: WindowCheck = field(default_factory=WindowCheck)
    tracker: Tracker = field(default_factory=Tracker)
    exemplars: ExemplarsEvent | None = None
    secrets: Secrets = field(default_factory=Secrets)
    display: tuple[str, ...] = ()


class Evaluator:
    """Takes panes in event-time order. While `catching_up`, it holds incidents back."""

    def __init__(
        self, settings: MonitorSettings, detector: Detector, jobs: Jobs, state: EvaluatorState
    ) -> None:
        self.state, self.catching_up = state, False
        self.now: float | None = None
        """The wall clock. If known, it paces exemplars in place of event time."""
        self._detector, self._jobs, self._windows = detector, jobs, state.windows
        self._lifecycle = Lifecycle(
            state.lifecycle, state.windows, settings, state.secrets, jobs, self._follow
        )
        self._described = -math.inf
        self._exemplar_rows: Batch | None = None
        self._window_rows: tuple[int, Batch | None] = -1, None

    @property
    def settings(self) -> MonitorSettings:
        return self._lifecycle.settings

    @property
    def reference(self) -> Reference | None:
        return self.state.lifecycle.reference

    @property
    def blocked(self) -> bool:
        return self._jobs.busy("awaited")

    def reconfigure(self, settings: MonitorSettings, secrets: Secrets) -> None:
        state, display = self.state, settings.attributes.display
        self._lifecycle.reconfigure(settings, secrets)
        if (state.secrets, state.display) != (secrets, display):
            state.exemplars = self._exemplar_rows = None
            state.tracker.forget_values(self._lifecycle.policy)
            state.secrets, state.display = secrets, display
            self._jobs.cancel("exemplars")

    def _told(self, events: list[AnyEvent]) -> list[AnyEvent]:
        return all_masked(events, self._lifecycle.policy)

    def _follow(self, step: Step, action: Action) -> list[AnyEvent]:
        """What a new reference means for the rest."""
        if step == "finalise":
            self._windows.restart()
        return self._close("accepted" if action == "learned" else action)

    def read_file(self, rows: Batch) -> list[AnyEvent]:
        return self._told(self._lifecycle.read_file(rows))

    def begin(self, timed: bool) -> list[AnyEvent]:
        """Call before each pane. The first tuple shows whether the stream has event time."""
        settings = self.settings
        if self._windows.assigner is not None:
            return []
        self._windows.begin(settings.window, timed or settings.event_time is not None)
        self._lifecycle.begin()
        spans = settings.window.size, settings.reference.warmup
        if self._windows.timed or all(isinstance(span, int | None) for span in spans):
            return []
        message = "these tuples have no event time, so default counts replace durations"
        return self._lifecycle.notice("untimed", f"{message}; set event_time to use them")

    def read_clock(self, times: Floats) -> Floats:
        return self._windows.read_clock(times)

    def reach(self, time: float) -> list[AnyEvent]:
        """What falls due when the clock reaches the next tuple's time."""
        if self.blocked:
            return []
        if not math.isnan(time):
            self._lifecycle.reach(time)
        events = self._close_pane(time) if self._windows.ends_before(time) else []
        self._windows.reach(time)
        return self._told(events + self._fit_if_due(time))

    def room(self, clock: Floats) -> int:
        """How many of the next tuples it can take as one pane, with nothing due among them."""
        return max(self._lifecycle.room(clock[: self._windows.room(clock)]), 1)

    @property
    def cutoff(self) -> float:
        """The share of rows that the next pane should carry."""
        return self._windows.pane.cutoff

    def align_columns(self, batch: Batch) -> list[AnyEvent]:
        return [] if self.blocked else self._told(self._lifecycle.align_columns(batch))

    def add(self, pane: Pane) -> list[AnyEvent]:
        warming = self.state.lifecycle.warmup is not None
        self._windows.add(pane, warming, self.settings.segment_by is not None)
        events = self._close_pane(math.nan) if self._windows.full else []
        return self._told(events + self._fit_if_due(self._windows.time))

    def _fit_if_due(self, time: float) -> list[AnyEvent]:
        window = self.state.verdicts.latest
        return self._lifecycle.fit_if_due(time, window.alert_ratio if window else 0)

    def _close_pane(self, next_time: float) -> list[AnyEvent]:
        reference, segmented = self.reference, self.settings.segment_by is not None
        closing = self._windows.close(next_time, segmented, reference is not None)
        self._lifecycle.take(closing)
        self.state.tracker.take(closing.closed)
        return self._judge(reference) if reference and closing.ends_window else []

    def _judge(self, reference: Reference) -> list[AnyEvent]:
        windows, tracker, lifecycle = self._windows, self.state.tracker, self._lifecycle
        history, explainer = windows.history, Explainer(reference, self.settings, lifecycle.policy)
        window, judgement = self.state.verdicts.judge(
            self.settings.name, history.window, reference, explainer.mute, windows.step
        )
        events: list[AnyEvent] = [window]
        if window.verdict != "steady" or tracker.incident:
            history.distrust_window()
        opened = False
        judged = judgement.verdicts and not reference.provisional
        if judged and tracker.changes(judgement, windows.step):
            if opened := tracker.incident is None:
                hold = self.catching_up
                events += tracker.open(window, judgement, history, explainer, self._detector, hold)
            else:
                events += self._close("recovered")
        events += self._describe(reference, window, urgent=opened)
        events += lifecycle.train(tracker.incident is not None)
        rolling = lifecycle.mode == "rolling" and not self._jobs.busy("learning")
        if rolling and tracker.incident and lifecycle.spans_a_warmup(tracker.incident.blocks):
            why = "accepted by learning: rolling, because the change has lasted"
            events += lifecycle.accept(tracker.incident.blocks, [why])
        return events

    def _close(self, resolution: Resolution) -> list[AnyEvent]:
        verdicts = self.state.verdicts
        verdicts.forget()
        return self.state.tracker.close(resolution, verdicts.latest, self._lifecycle.policy)

    def _describe(self, reference: Reference, window: WindowEvent, urgent: bool) -> list[AnyEvent]:
        every = self.settings.exemplars.every
        time = self._windows.time if self.now is None else self.now
        if isinstance(every, int) or math.isnan(time):
            count = every if isinstance(every, int) else _UNTIMED_EXEMPLARS
            due = self.state.verdicts.count % count == 0
        else:
            due = abs(time - self._described) >= every.total_seconds()
        if window.p_value is None or not (urgent or (due and not self._jobs.busy("exemplars"))):
            return []
        self._described = -math.inf if math.isnan(time) else time

        def announce(found: Description) -> list[AnyEvent]:
            self._exemplar_rows = found.rows
            moment = Moment(tuples_seen=window.tuples_seen, timestamp=window.timestamp)
            self.state.exemplars = found.event(window.monitor, window.id, reference.id, moment)
            return [self.state.exemplars]

        samples = reference.rows, window_rows(self._windows.history.window)
        work = partial(describe_exemplars, reference.space, reference.penalty, samples)
        work = partial(work, self.settings, self._lifecycle.policy)
        return self._jobs.submit(Job("exemplars", work, announce))

    def finish(self, job: Job, result: Any) -> list[AnyEvent]:
        return self._told(self._jobs.finish(job, result))

    def caught_up(self) -> list[AnyEvent]:
        self.catching_up = False
        return self._told(self.state.tracker.release())

    def end(self) -> list[AnyEvent]:
        events = self.caught_up() + self._told(self._lifecycle.end_trial())
        if self.reference is None:
            events += self._lifecycle.notice("unready", "the stream ended before its warm-up did")
        return events

    def accept(self) -> list[AnyEvent]:
        return self._told(self._lifecycle.accept(self._since_the_change(), []))

    def _since_the_change(self) -> BlockSample:
        if incident := self.state.tracker.incident:
            return incident.blocks
        history, window = self._windows.history, self.state.verdicts.latest
        return history.blocks(history.changed_at() if window and window.drift else 0)

    def roll_back(self) -> list[AnyEvent]:
        return self._told(self._lifecycle.roll_back())

    def import_reference(self, reference: Reference) -> list[AnyEvent]:
        return self._told(self._lifecycle.import_(reference))

    def status(self, scorers: Status) -> Status:
        """A scorer's status, with all that only the evaluator knows."""
        state, policy = self.state, self._lifecycle.policy
        verdicts, incident = state.verdicts, state.tracker.incident
        if self._window_rows[0] != verdicts.count and (panes := self._windows.history.window):
            self._window_rows = verdicts.count, window_rows(panes)
        return replace(
            scorers,
            progress=self._lifecycle.progress,
            can_roll_back=bool(state.lifecycle.earlier),
            window=verdicts.latest and masked(verdicts.latest, policy),
            window_rows=self._window_rows[1],
            missing={policy.name(name): share for name, share in verdicts.missing.items()},
            exemplars=state.exemplars and masked(state.exemplars, policy),
            exemplar_rows=self._exemplar_rows,
            incident=masked(incident.event, policy) if incident and not incident.held else None,
        )
