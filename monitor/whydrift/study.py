"""One table held against another, with no stream between them: for uploads and for Python."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from whydrift import formatting
from whydrift.checks.tuples import Explainer, worst_first
from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch
from whydrift.data.names import respellings
from whydrift.engine.monitor import Monitor
from whydrift.engine.status import Status
from whydrift.errors import UsageError
from whydrift.events import ExemplarsEvent, Moment, Share, TupleEvent
from whydrift.exemplars.description import EXEMPLAR_ROWS, describe_exemplars
from whydrift.plugins import load_plugin
from whydrift.privacy.redaction import masked
from whydrift.reference.file import unshared
from whydrift.reference.model import Reference
from whydrift.settings.monitor import MonitorSettings, WindowSettings
from whydrift.windows.panes import add_weights


class Checked(NamedTuple):
    """violation and p_value: (n,). responsibility: (n, a), in the order of `schema.attributes`.

    A conforming tuple has violation 0, no p-value and no responsibility.
    """

    violation: Floats
    p_value: Floats
    responsibility: Floats


@dataclass(frozen=True)
class Study:
    rows: Batch
    settings: MonitorSettings
    status: Status
    notices: tuple[str, ...] = ()
    """What the test data's columns made it leave out."""

    @classmethod
    def learn(cls, rows: Batch, settings: MonitorSettings) -> Self:
        if not len(rows):
            raise UsageError("the reference has no rows")
        # No window is judged here, but the exemplars' λ is set from several of the reference's.
        window = WindowSettings(size=min(max(len(rows) // 5, 1), EXEMPLAR_ROWS))
        settings = settings.model_copy(update={"window": window})
        detector = load_plugin("detector", settings.change_detector)
        monitor = Monitor(settings, detector, reference_rows=rows)
        monitor.start()
        return cls(rows, settings, monitor.status())

    @property
    def reference(self) -> Reference:
        assert self.status.reference is not None
        return self.status.reference

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.reference, self.settings, self.status.policy)

    def aligned(self, rows: Batch) -> Batch:
        """With the reference's spelling of names."""
        return rows.renamed(respellings(rows.columns, self.rows.columns))

    def suited_to(self, rows: Batch) -> "Study":
        """Learned again without the columns that only the reference has, such as a label."""
        reference, policy, columns = self.reference, self.status.policy, self.aligned(rows).columns
        lacking, notices = unshared(reference.schema, reference.rows, columns, policy.secrets)
        if not lacking:
            return self
        study = Study.learn(self.rows.without(lacking), self.settings)
        return replace(study, notices=tuple(study.status.policy.told(notices)))

    def check(self, rows: Batch) -> Checked:
        found = self._explainer.find(rows)
        size, width = len(rows), len(self.reference.schema.attributes)
        checked = Checked(np.zeros(size), np.full(size, np.nan), np.zeros((size, width)))
        checked.violation[found.rows] = found.violation
        checked.p_value[found.rows] = found.p_value
        checked.responsibility[found.rows] = found.responsibility(width)
        return checked

    def worst(self, rows: Batch, checked: Checked, k: int) -> list[TupleEvent]:
        order = worst_first(checked.violation, checked.p_value)[:k]
        order = order[checked.violation[order] > 0]
        return self._explainer.check(rows.take(order)).events if len(order) else []

    def aggregate(self, weights: Floats) -> list[Share]:
        """Shares from each attribute's responsibility, weighted by violation and summed."""
        named: dict[str, float] = {}
        for name, weight in zip(self.reference.schema.attributes, weights.tolist(), strict=True):
            add_weights(named, {self.status.policy.name(name): weight})
        return formatting.shares(named)

    def exemplars(self, rows: Batch) -> tuple[ExemplarsEvent, Batch | None]:
        """Between the reference and these rows, with the exemplars' own if they may be shown."""
        reference, policy = self.reference, self.status.policy
        samples = reference.rows, rows
        found = describe_exemplars(
            reference.space, reference.penalty, samples, self.settings, policy
        )
        moment = Moment(tuples_seen=len(rows), timestamp=None)
        event = found.event(self.settings.name, "study", reference.id, moment)
        return masked(event, policy), found.rows
