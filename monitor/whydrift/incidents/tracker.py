"""From verdicts on windows to incidents."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from whydrift import formatting
from whydrift.checks.tuples import Explainer
from whydrift.checks.window import WHOLE, Judgement, blame, read_indicators
from whydrift.data.batch import concat
from whydrift.events import AnyEvent, IncidentEvent, Moment, Resolution, WindowEvent
from whydrift.incidents.onset import LASTING, Detector, Streak, date_onset
from whydrift.incidents.sentence import summarise
from whydrift.privacy.policy import Policy
from whydrift.windows.block_sample import BlockSample
from whydrift.windows.history import HISTORY_WINDOWS, ClosedPane, PaneHistory, window_rows

# An incident is over once the indicator that opened it is well back inside its bounds.
_CALM = 0.75


@dataclass
class Incident:
    """blocks: the stream since the onset, which `accept` learns from."""

    event: IncidentEvent
    segment: int
    lead: int
    blocks: BlockSample
    held: bool = False


@dataclass
class Tracker:
    streak: Streak = field(default_factory=Streak)
    incident: Incident | None = None
    count: int = 0

    def take(self, closed: ClosedPane) -> None:
        if self.incident:
            self.incident.blocks.add(closed.sample, closed.pane.count, closed.length)

    def changes(self, judgement: Judgement, step: float) -> bool:
        """Whether an incident should open now, or the open one close."""
        drift = bool(judgement.drifted)
        return bool(self.streak.observe(self._calm(judgement) if self.incident else drift, step))

    def _calm(self, judgement: Judgement) -> bool:
        assert self.incident is not None
        verdict = judgement.verdicts.get(self.incident.segment)
        return not judgement.drifted and not (
            verdict and verdict.nearness[self.incident.lead] > _CALM
        )

    def open(
        self,
        window: WindowEvent,
        judgement: Judgement,
        history: PaneHistory,
        checker: Explainer,
        detector: Detector,
        hold: bool,
    ) -> list[AnyEvent]:
        """With `hold`, it is not announced until `release` or its end."""
        reference, name = checker.reference, checker.settings.name
        segments = [segment for segment in judgement.drifted if segment != WHOLE]
        everywhere = (
            WHOLE in judgement.drifted and len(segments) > (len(judgement.verdicts) - 1) / 2
        )
        segment = WHOLE if everywhere or not segments else segments[0]
        verdict, rows = judgement.verdicts[segment], window_rows(history.window)
        baseline = reference.segment_baselines.get(segment, reference.baseline)
        named = []
        if reference.segments and segment != WHOLE:
            rows = rows.take(reference.segments.of(rows) == segment)
            named = [reference.segments.name(index) for index in segments]
        usual = baseline.usual.share[verdict.lead]
        onset = _onset(history.panes, checker, segment, verdict.lead, usual, detector)
        self.count += 1
        key = f"{reference.id}-{self.count}"
        event = IncidentEvent(
            id=f"{name}/incident/{key}/opened",
            monitor=name,
            incident=key,
            state="opened",
            reference=reference.id,
            onset=onset,
            timestamp=window.timestamp,
            tuples_seen=window.tuples_seen,
            responsibility=blame(reference, verdict),
            segments=named,
            summary=summarise(checker, rows, baseline, verdict, onset, named),
            historical=False,
        )
        blocks = history.blocks(onset.tuples_seen)
        self.incident = Incident(event, segment, verdict.lead, blocks, hold)
        return [] if hold else [event]

    def forget_values(self, policy: Policy) -> None:
        """The open incident's summary may quote a value that is now sensitive."""
        if self.incident:
            cause = policy.name(self.incident.event.responsibility[0].attribute)
            self.incident.event = replace(self.incident.event, summary=f"{cause} has drifted.")

    def release(self) -> list[AnyEvent]:
        if not (self.incident and self.incident.held):
            return []
        self.incident.held = False
        return [self.incident.event]

    def close(
        self, resolution: Resolution, window: WindowEvent | None, policy: Policy
    ) -> list[AnyEvent]:
        """End the open incident, if there is one, and forget any evidence for another."""
        incident, self.incident, self.streak = self.incident, None, Streak()
        if incident is None:
            return []
        opened = replace(incident.event, historical=incident.held)
        latest = window or opened
        cause = policy.name(opened.responsibility[0].attribute)
        ending = (
            "is back to normal" if resolution == "recovered" else "is judged by a new reference"
        )
        closed = replace(
            opened,
            id=opened.id.removesuffix("opened") + "closed",
            state="closed",
            resolution=resolution,
            timestamp=latest.timestamp,
            tuples_seen=latest.tuples_seen,
            summary=f"The incident is over: {cause} {ending}.",
        )
        return [opened, closed] if incident.held else [closed]


def _onset(
    history: list[ClosedPane],
    checker: Explainer,
    segment: int,
    lead: int,
    usual: float,
    detector: Detector,
) -> Moment:
    behind = np.cumsum([closed.length for closed in reversed(history)])[::-1]
    panes = [c for c, ago in zip(history, behind, strict=True) if ago <= HISTORY_WINDOWS]
    rows = concat([closed.sample.rows for closed in panes])
    place = np.concatenate([closed.first + closed.sample.place for closed in panes])
    if checker.reference.segments and segment != WHOLE:
        inside = checker.reference.segments.of(rows) == segment
        rows, place = rows.take(inside), place[inside]
    row = date_onset(read_indicators(checker.reference, rows, checker.mute)[lead], usual, detector)
    # The change began no later than the end of the first window that showed it.
    earliest, latest = (
        min(int(np.searchsorted(place, history[index].first)), len(place) - 1)
        for index in ((behind <= ago + 1e-9).argmax() for ago in (LASTING, LASTING - 1))
    )
    row = earliest if row is None else min(row, latest)
    time = float(np.median(rows.time[row : row + 5]))
    return Moment(tuples_seen=int(place[row]), timestamp=formatting.timestamp(time))
