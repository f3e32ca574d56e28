"""The half of a monitor that every replica runs: it checks tuples, and sums them into panes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from whydrift.checks.alerts import Alerts
from whydrift.checks.outputs import ModelCheck, with_blame
from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch
from whydrift.data.items import one_item
from whydrift.data.names import covers, is_internal
from whydrift.engine.status import VIOLATION_BUCKETS, Status, Totals
from whydrift.errors import UsageError
from whydrift.events import AnyEvent, RejectedEvent
from whydrift.formatting import LATEST_TIME, quoted
from whydrift.notices import Notices
from whydrift.predictions.fields import set_apart
from whydrift.predictions.labels import keyed_below, keyed_sample
from whydrift.privacy.policy import Policy, Secrets
from whydrift.reference.kept import kept_of
from whydrift.reference.model import REFERENCE, Reference
from whydrift.settings.monitor import MonitorSettings
from whydrift.windows.clock import VOTERS, voted
from whydrift.windows.fingerprints import fingerprints
from whydrift.windows.panes import Pane, add_weights
from whydrift.windows.sample import Sample


@dataclass
class ScorerState:
    totals: Totals = field(default_factory=Totals)
    notices: Notices = field(default_factory=Notices)


class Scorer:
    """It learns nothing. Its reference is whichever it was last told to `use`."""

    def __init__(self, settings: MonitorSettings, state: ScorerState | None = None) -> None:
        self.state = state or ScorerState()
        self._settings, self._policy = settings, Policy(Secrets.of(settings))
        self.tuples = ModelCheck(None, settings, self._policy)

    def use(self, reference: Reference | None, settings: MonitorSettings, secrets: Secrets) -> None:
        old, self._settings = self.tuples, settings
        self._policy = reference.policy(secrets) if reference else Policy(secrets)
        if not (
            old.reference is reference and old.settings is settings and old.policy == self._policy
        ):
            self.tuples = ModelCheck(reference, settings, self._policy)

    @property
    def reference(self) -> Reference | None:
        return self.tuples.reference

    def check(
        self, batch: Batch, ends: Sequence[int] = (), cutoff: float = 1.0
    ) -> tuple[list[AnyEvent], list[Pane]]:
        """Alerts, and panes for an evaluator.

        ends: where each pane ends; one pane unless given. cutoff: the share of rows to sample.
        """
        batch, events = self.admit(batch)
        batch = self.tuples.prepared(batch)
        alerts, panes = self.tuples.check(batch), []
        for start, end in pairwise([0, *(ends or [len(batch)])]):
            piece = batch.take(slice(start, end))
            more, pane = self.summarise(piece, alerts.between(start, end), start, cutoff=cutoff)
            pane.fingerprints = [each.below(cutoff) for each in pane.fingerprints]
            pane.keyed = [keyed_below(each, cutoff) for each in pane.keyed]
            pane.time = voted(piece.time[-VOTERS:])
            events += more
            panes.append(pane)
        return events, panes

    def without_ignored(self, batch: Batch) -> Batch:
        ignore = self._settings.attributes.ignore
        return batch.without(name for name in batch.columns if ignore and covers(ignore, name))

    def admit(self, batch: Batch) -> tuple[Batch, list[AnyEvent]]:
        """The tuples as the engine may keep them, and an event for each rejected message."""
        totals, name = self.state.totals, self._settings.name
        totals.tombstones += batch.tombstones
        events: list[AnyEvent] = []
        for rejection in batch.rejected:
            totals.rejected[rejection.reason] = totals.rejected.get(rejection.reason, 0) + 1
            events.append(
                RejectedEvent(
                    id=f"{name}/{rejection.partition}/{rejection.offset}",
                    monitor=name,
                    partition=rejection.partition,
                    offset=rejection.offset,
                    reason=rejection.reason,
                    detail=rejection.detail,
                )
            )
        time = np.where((batch.time >= 0) & (batch.time <= LATEST_TIME), batch.time, np.nan)
        return replace(self.without_ignored(batch), time=time), events

    def summarise(
        self,
        batch: Batch,
        alerts: Alerts,
        first: int,
        chance: Floats | float = 1.0,
        cutoff: float = 1.0,
    ) -> tuple[list[AnyEvent], Pane]:
        """first: the row that the alerts count as the batch's first.

        chance: each tuple's, of being read by the checks, if that is known.
        cutoff: the share of the rows that anyone will want.
        """
        reference, totals, settings = self.reference, self.state.totals, self._settings
        events: list[AnyEvent] = []
        # Ids are not kept in panes, so this comes first.
        ids, by_numbers = (reference.ids, reference.numbers_differ) if reference else ((), False)
        hashes = fingerprints(batch, ids, by_numbers, chance)
        model, keyed = settings.model, []
        if model.fields:
            batch = with_blame(set_apart(batch, model), alerts, first)
            keyed = [keyed_sample(batch, model.labels.key)] if model.labels else []
        sample = Sample.of(one_item(batch))
        sample = sample.below(cutoff) if cutoff < 1 else sample
        if reference and not reference.provisional:
            events = self._new_fields(batch, reference)
        rows = kept_of(sample.rows, reference.unkept if reference else {}, settings)
        pane = Pane(
            len(batch), samples=[replace(sample, rows=rows)], fingerprints=hashes, keyed=keyed
        )
        totals.tuples += len(batch)
        pane.alerts = len(alerts.rows)
        pane.checked = len(batch) if reference or settings.checked_rules else 0
        totals.checked += pane.checked
        totals.violation_counts[0] += pane.checked - pane.alerts
        if pane.alerts:
            weights = zip(
                alerts.names,
                (alerts.responsibility * alerts.violation[:, None]).sum(axis=0),
                strict=True,
            )
            pane.responsibility = {name: float(weight) for name, weight in weights if weight}
            pane.violation = float(alerts.violation.sum())
            totals.alerts += pane.alerts
            totals.violation += pane.violation
            add_weights(totals.responsibility, pane.responsibility)
            buckets = np.bincount(np.searchsorted(VIOLATION_BUCKETS, alerts.violation))
            for bucket, count in enumerate(buckets.tolist()):
                totals.violation_counts[bucket] += count
        return [*events, *alerts.events], pane

    def _new_fields(self, batch: Batch, reference: Reference) -> list[AnyEvent]:
        notices, events = self.state.notices, []
        for name in self.tuples.unknown_to_rules:
            message = f"a rule names {quoted(name)}, which the reference lacks: is it misspelt?"
            events += notices.once(
                self._settings.name, f"rule/{name}", message, self.state.totals.tuples
            )
        for field_name in sorted(batch.columns.keys() - reference.known):
            if is_internal(field_name) or field_name.removesuffix("[]") in reference.known:
                continue
            name = self._policy.name(field_name)
            key = f"field/{name[:200]}"
            if key not in notices.said and batch.columns[field_name].present(len(batch)).any():
                message = f"new field {quoted(name)} will be monitored once there is enough of it"
                events += notices.once(self._settings.name, key, message, self.state.totals.tuples)
        return events

    def export_reference(self) -> bytes:
        if self.reference is None or self.reference.provisional:
            raise UsageError("the reference is not final yet; export it once the warm-up has ended")
        return REFERENCE.write(self.reference)

    def status(self) -> Status:
        reference, rate = self.reference, self._settings.false_alert_rate
        own = self.state.totals
        counts, rejected = own.violation_counts.copy(), own.rejected.copy()
        totals = replace(own, rejected=rejected, violation_counts=counts, responsibility={})
        for name, weight in own.responsibility.items():
            add_weights(totals.responsibility, {self._policy.name(name): weight})
        return Status(
            name=self._settings.name,
            totals=totals,
            reference=reference,
            policy=self._policy,
            false_alert_rate=reference.rate(rate) if reference else rate,
            progress=float(reference is not None and not reference.provisional),
        )
