"""The life of a monitor's reference: learned, updated, accepted, rolled back, imported."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch
from whydrift.data.roles import Role
from whydrift.errors import UsageError
from whydrift.events import Action, AnyEvent, ReferenceEvent
from whydrift.formatting import listed
from whydrift.jobs import Job, JobKind, Jobs
from whydrift.notices import Notices
from whydrift.privacy.policy import Policy, Secrets
from whydrift.reference.file import TRIAL_TUPLES, ReferenceFile
from whydrift.reference.fit import learn_reference
from whydrift.reference.model import METHODS, Reference
from whydrift.reference.training import TrainingBuffer
from whydrift.reference.warmup import Warmup
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.assigner import DEFAULT_TUPLES
from whydrift.windows.block_sample import FIT_ROWS, BlockSample
from whydrift.windows.sample import merge
from whydrift.windows.stream import Closing, Windows

Stage = Literal["empty", "provisional", "trial", "final"]
"""`trial`: learned from a file, whose columns the stream has yet to confirm."""
Step = Literal["read_file", "end_trial", "stand_in", "finalise", "accept", "roll_back", "import"]
Outcome = Reference | UsageError

_ANY: set[Stage] = {"empty", "provisional", "trial", "final"}
# For each step: the stages that it may leave, the stage that it enters, and what its event says.
# A reference that is provisional enters that stage instead.
_TRANSITIONS: dict[Step, tuple[set[Stage], Stage, Action]] = {
    "read_file": ({"empty", "trial"}, "trial", "learned"),
    "end_trial": ({"trial"}, "final", "learned"),
    "stand_in": ({"empty", "provisional"}, "provisional", "learned"),
    "finalise": ({"empty", "provisional"}, "final", "learned"),
    "accept": (_ANY - {"empty"}, "final", "accepted"),
    "roll_back": (_ANY - {"empty"}, "final", "rolled_back"),
    "import": (_ANY, "final", "imported"),
}
_MOST_EARLIER = 3
# A provisional reference that alerts this many times too often is fitted again early.
_FLOOD = 10


@dataclass
class Life:
    """What a `Lifecycle` stores. Only that changes it.

    earlier: the references to roll back to, oldest first.
    dropped: the fields that the last final reference ignored, which the next one will too.
    changes: how many references it has announced.
    """

    stage: Stage = "empty"
    reference: Reference | None = None
    earlier: list[Reference] = field(default_factory=list)
    dropped: dict[str, Role] = field(default_factory=dict)
    from_file: bool = False
    file: ReferenceFile | None = None
    warmup: Warmup | None = None
    training: TrainingBuffer = field(default_factory=TrainingBuffer)
    changes: int = 0
    notices: Notices = field(default_factory=Notices)


@dataclass
class Lifecycle:
    """It reads the windows, leaves slow work to `jobs`, and has `follow` hear of each reference."""

    life: Life
    windows: Windows
    settings: MonitorSettings
    secrets: Secrets
    jobs: Jobs
    follow: Callable[[Step, Action], list[AnyEvent]]

    @property
    def mode(self) -> str:
        return self.settings.learning or ("frozen" if self.life.from_file else "continuous")

    @property
    def policy(self) -> Policy:
        reference = self.life.reference
        return reference.policy(self.secrets) if reference else Policy(self.secrets)

    @property
    def progress(self) -> float:
        if warmup := self.life.warmup:
            return warmup.progress(self.windows.pane.count, self.windows.time)
        return float(self.life.stage in ("trial", "final"))

    def notice(self, key: str, message: str) -> list[AnyEvent]:
        return self.life.notices.once(self.settings.name, key, message, self.windows.seen)

    def _step(self, step: Step, reference: Reference | None = None) -> list[AnyEvent]:
        """Every change of stage, and every reference that is announced, goes through here."""
        life, name = self.life, self.settings.name
        origins, stage, action = _TRANSITIONS[step]
        assert life.stage in origins
        life.stage = "provisional" if reference and reference.provisional else stage
        if life.stage != "trial":
            life.file = None
        if life.stage != "provisional":
            life.warmup = None
        if reference is None:
            return []
        if action != "learned":
            self.jobs.cancel("awaited", "learning", "exemplars")
        if step in ("accept", "import") and life.reference and not life.reference.provisional:
            life.earlier = [*life.earlier, life.reference][-_MOST_EARLIER:]
        life.reference, life.training = reference, TrainingBuffer(self.windows.seen)
        life.changes += 1
        event = ReferenceEvent(
            id=f"{name}/reference/{life.changes}/{reference.id}",
            monitor=name,
            reference=reference.id,
            action=action,
            provisional=reference.provisional,
            tuples_seen=self.windows.seen,
            size=reference.size,
            false_alert_rate=reference.rate(self.settings.false_alert_rate),
            attributes=reference.roles,
            notices=self.policy.told(reference.notices),
        )
        return [event, *self.follow(step, action)]

    def reconfigure(self, settings: MonitorSettings, secrets: Secrets) -> None:
        self.settings, self.secrets = settings, secrets
        if (warmup := self.life.warmup) and settings.reference.warmup is not None:
            goal = self._warmup(warmup.blocks)
            self.life.warmup = replace(warmup, tuples=goal.tuples, seconds=goal.seconds, exact=True)

    def read_file(self, rows: Batch) -> list[AnyEvent]:
        size = self.settings.window.size
        self.life.from_file = True
        self.life.file = ReferenceFile.of(rows, size if isinstance(size, int) else DEFAULT_TUPLES)
        return self._fit_file("read_file", [], at_once=True)

    def align_columns(self, batch: Batch) -> list[AnyEvent]:
        """Call with tuples before they are checked."""
        file = self.life.file
        return self._fit_file("read_file", []) if file and file.align(batch) else []

    def end_trial(self) -> list[AnyEvent]:
        file, reference = self.life.file, self.life.reference
        if file is None or reference is None or not self.windows.seen or self.jobs.busy("awaited"):
            return []
        notices = file.drop_unshared(reference.schema, self.secrets)
        return self._fit_file("end_trial", notices) if notices else self._step("end_trial")

    def _fit_file(self, step: Step, notices: list[str], at_once: bool = False) -> list[AnyEvent]:
        file = self.life.file
        assert file is not None

        def install(outcome: Outcome) -> list[AnyEvent]:
            if isinstance(outcome, UsageError):
                raise outcome
            return self._step(step, replace(outcome, notices=outcome.notices + notices))

        work = partial(learn_reference, file.sample, file.size, file.window_tuples, self.settings)
        return self.jobs.submit(Job("awaited", partial(work, False, {}), install), at_once)

    def begin(self) -> None:
        """The first tuple has come."""
        if self.life.stage == "empty":
            self.life.warmup = self._warmup(BlockSample())

    def _warmup(self, blocks: BlockSample) -> Warmup:
        return Warmup.of(self.settings.reference.warmup, self.windows.timed, blocks)

    def reach(self, time: float) -> None:
        """The clock is about to move to `time`."""
        if self.life.warmup and self.windows.clock:
            self.life.warmup.advance(self.windows.clock.began or time, self.windows.time, time)

    def room(self, clock: Floats) -> int:
        """How many of the next tuples can be taken before a reference may be due."""
        if self.life.warmup:
            return min(len(clock), self.life.warmup.room(self.windows.pane.count, clock))
        return min(len(clock), TRIAL_TUPLES - self.windows.seen) if self.life.file else len(clock)

    def take(self, closing: Closing) -> None:
        if warmup := self.life.warmup:
            warmup.blocks.add(closing.fuller, closing.closed.pane.count, closing.closed.length)

    def fit_if_due(self, time: float, alert_ratio: float) -> list[AnyEvent]:
        """Between one tuple and the next. alert_ratio: of the latest window."""
        life, waiting = self.life, self.windows.pane.count
        if life.file and self.windows.seen >= TRIAL_TUPLES:
            return self.end_trial()
        if life.warmup is None:
            return []
        if life.warmup.progress(waiting, time) >= 1:
            self.jobs.cancel("learning")
            return self._fit("awaited", life.warmup.blocks, False, self._finalise)
        # As when the day moves on to hours that the provisional reference has not seen.
        flooded = (
            life.reference is not None
            and self.settings.method == "local"
            and alert_ratio > _FLOOD * life.reference.rate(self.settings.false_alert_rate)
        )
        if not self.jobs.busy("learning") and life.warmup.wants_provisional(waiting, time, flooded):
            # The first is quick, and until it exists tuples go unchecked.
            kind: JobKind = "learning" if life.reference else "awaited"
            return self._fit(kind, life.warmup.blocks, True, self._stand_in)
        return []

    def _fit(
        self,
        kind: JobKind,
        blocks: BlockSample,
        provisional: bool,
        then: Callable[[Outcome], list[AnyEvent]],
    ) -> list[AnyEvent]:
        pane, length = self.windows.pane, self.windows.open_length
        sample = blocks.including(merge(pane.samples, FIT_ROWS), pane.count, length)
        size, old = blocks.count + pane.count, self.life.reference
        # A final reference's ignored fields have not been kept, so there is nothing to guess from.
        if old and not old.provisional:
            self.life.dropped = {name: old.schema.roles[name] for name in old.ignored}
        window_tuples = size / max(blocks.length + length, 1e-9)
        work = partial(learn_reference, sample, size, window_tuples, self.settings, provisional)
        return self.jobs.submit(Job(kind, partial(work, self.life.dropped), then))

    def _stand_in(self, outcome: Outcome) -> list[AnyEvent]:
        if isinstance(outcome, UsageError):
            return self.notice("provisional", f"no provisional reference yet: {outcome}")
        return self._step("stand_in", outcome)

    def _finalise(self, outcome: Outcome) -> list[AnyEvent]:
        warmup = self.life.warmup
        assert warmup is not None
        if isinstance(outcome, UsageError):
            count = warmup.blocks.count + self.windows.pane.count
            warmup.tuples = self._fewest if count < self._fewest else 2 * count
            return self.notice("warmup", f"the warm-up goes on: {outcome}")
        return self._step("finalise", outcome)

    @property
    def _fewest(self) -> int:
        return METHODS[self.settings.method].FEWEST_ROWS

    def _resumed_warmup(self, blocks: BlockSample) -> Warmup:
        """A warm-up that has already seen these blocks."""
        blocks = replace(blocks, samples=list(blocks.samples))
        if blocks.began is None and self.windows.timed:
            blocks.began = self.windows.time
        return self._warmup(blocks)

    def spans_a_warmup(self, blocks: BlockSample) -> bool:
        return self._resumed_warmup(blocks).progress(0, self.windows.time) >= 1

    def accept(self, blocks: BlockSample, notices: list[str]) -> list[AnyEvent]:
        """blocks: the stream since it changed."""
        old, windows = self.life.reference, self.windows
        if old is None or windows.assigner is None or self.jobs.busy("awaited"):
            raise UsageError("there is nothing to accept until a reference has checked some tuples")
        warmup = self._resumed_warmup(blocks)
        if (count := blocks.count + windows.pane.count) < self._fewest:
            raise UsageError(f"only {count} recent tuples; accepting needs {self._fewest}")
        final = warmup.progress(windows.pane.count, windows.time) >= 1
        warmup.next_fit, warmup.fitted = 2 * count, (count, 0.0)

        def install(outcome: Outcome) -> list[AnyEvent]:
            if isinstance(outcome, UsageError):
                return self.notice(f"accept/{windows.seen}", f"nothing was accepted: {outcome}")
            roles = old.schema.roles
            if gone := [n for n in outcome.ignored if n in roles and roles[n].kind != "ignored"]:
                notices.append(f"no longer monitored: {listed(sorted(gone))}")
            self.life.warmup = warmup
            return self._step("accept", replace(outcome, notices=notices + outcome.notices))

        self.jobs.cancel("learning")
        return self._fit("learning", warmup.blocks, not final, install)

    def roll_back(self) -> list[AnyEvent]:
        if not self.life.earlier:
            raise UsageError("there is no earlier reference to roll back to")
        self.life.earlier[-1].check_fits(self.settings)
        return self._step("roll_back", self.life.earlier.pop())

    def import_(self, reference: Reference) -> list[AnyEvent]:
        try:
            reference.check_fits(self.settings)
        except UsageError as error:
            raise UsageError(f"the reference doesn't fit this monitor: {error}") from None
        return self._step("import", reference)

    def train(self, in_incident: bool) -> list[AnyEvent]:
        """A window has ended. Continuous learning takes the panes that will be in no other."""
        life, reference = self.life, self.life.reference
        assert reference is not None
        if self.mode == "frozen" and not reference.provisional:
            return []
        for closed in self.windows.retired:
            life.training.offer(closed, reference.provisional)
        if self.jobs.busy("learning") or in_incident:
            return []
        calibrated = self.settings.method == "local" and not reference.provisional
        rate = reference.rate(self.settings.false_alert_rate) if calibrated else None
        if not (ready := life.training.take(reference, rate)):
            return []

        def install(updated: Reference) -> list[AnyEvent]:
            if life.reference is reference:
                life.reference = updated
            return []

        work = partial(reference.updated, *ready, self.settings)
        return self.jobs.submit(Job("learning", work, install))
