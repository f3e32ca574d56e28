"""A reference: all that is learned from the normal data. It never changes; it is replaced."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whydrift.data.arrays import Floats, Ints
from whydrift.data.batch import Batch, Column
from whydrift.data.names import match_name
from whydrift.data.roles import ALWAYS_MISSING
from whydrift.data.schema import Schema
from whydrift.data.values import as_labels
from whydrift.drift.baseline import Baseline
from whydrift.drift.indicators import Indicators
from whydrift.errors import UsageError
from whydrift.events import AttributeRole
from whydrift.exemplars.kernel import Space
from whydrift.invariants.extune import ExtuneInvariants
from whydrift.invariants.local import LocalInvariants
from whydrift.privacy.policy import Policy, Secrets
from whydrift.settings.monitor import MonitorSettings
from whydrift.settings.section import write_span
from whydrift.storage import format_2
from whydrift.storage.codec import Form
from whydrift.windows.fingerprints import numbers_differ

Invariants = LocalInvariants | ExtuneInvariants
METHODS: dict[str, type[Invariants]] = {"local": LocalInvariants, "extune": ExtuneInvariants}
OTHER_SEGMENTS = "(other)"
# A tuple this many times rarer than an alert needs to be is never learned from.
_IMPLAUSIBLE = 100
# Each id that is watched for repeats has a memory of its own.
_MOST_IDS = 4


@dataclass(frozen=True)
class Segments:
    """The commonest values of one field. All other values are pooled in one more segment."""

    field: str
    names: list[str]

    def of(self, rows: Batch) -> Ints:
        index: dict[str | None, int] = {name: place for place, name in enumerate(self.names)}
        labels = as_labels(rows.columns.get(self.field, Column()), len(rows))
        return np.array([index.get(label, len(index)) for label in labels], int)

    def index(self, name: str) -> int:
        return self.names.index(name) if name in self.names else len(self.names)

    def name(self, index: int) -> str:
        return self.names[index] if index < len(self.names) else OTHER_SEGMENTS


@dataclass(frozen=True)
class Reference:
    """
    size: the tuples that it stands for. rows: a sample of them.
    pinned: the invariants as first learned. Drift is judged by these, so slow creep adds up.
    improved: those invariants after continuous learning from `learned_since` more tuples.
    window_tuples: how many tuples one of its windows held.
    penalty: the exemplars' λ, times their count.
    terms: the settings that it depends on.
    """

    id: str
    size: int
    provisional: bool
    rows: Batch
    pinned: Invariants
    indicators: Indicators
    baseline: Baseline
    segments: Segments | None
    segment_baselines: dict[int, Baseline]
    window_tuples: float
    space: Space
    fourier: Floats
    penalty: float
    terms: dict[str, str]
    notices: list[str]
    improved: Invariants | None = None
    learned_since: int = 0

    @property
    def schema(self) -> Schema:
        return self.pinned.schema

    @property
    def invariants(self) -> Invariants:
        return self.pinned if self.improved is None else self.improved

    @cached_property
    def ignored(self) -> list[str]:
        """The fields that need not be kept. An empty one may yet fill, for the next reference."""
        return [name for name in self.known if self.schema.roles[name].kind == "ignored"]

    @cached_property
    def numbers_differ(self) -> bool:
        return numbers_differ(self.rows)

    @cached_property
    def ids(self) -> list[str]:
        return [name for name, role in self.schema.roles.items() if role.is_id][:_MOST_IDS]

    @cached_property
    def known(self) -> set[str]:
        return {name for name, role in self.schema.roles.items() if role.reason != ALWAYS_MISSING}

    def policy(self, secrets: Secrets) -> Policy:
        if secrets not in self._policies:
            self._policies[secrets] = Policy.of(secrets, self.schema, self.rows)
        return self._policies[secrets]

    @cached_property
    def _policies(self) -> dict[Secrets, Policy]:
        return {}

    @property
    def roles(self) -> list[AttributeRole]:
        return [
            AttributeRole(attribute=name, role=role.kind, reason=role.reason)
            for name, role in self.schema.roles.items()
        ]

    def rate(self, wanted: float) -> float:
        """The false-alert rate that so many held-out tuples can vouch for."""
        if isinstance(self.invariants, ExtuneInvariants):
            return wanted
        return max(wanted, self.invariants.calibration.least_rate)

    def updated(
        self, rows: Batch, count: int, values: dict[str, list[str]], settings: MonitorSettings
    ) -> "Reference":
        """Improved by a sample of `count` more tuples. values: new categories that keep coming."""
        invariants = self.invariants
        if isinstance(invariants, LocalInvariants):
            invariants = invariants.adopting(values)
        table = invariants.schema.encode(rows, self.schema.among(settings.attributes.mute))
        least_p = 0 if self.provisional else settings.false_alert_rate / _IMPLAUSIBLE
        improved = invariants.refined(table, least_p)
        return replace(self, improved=improved, learned_since=self.learned_since + count)

    def check_fits(self, settings: MonitorSettings) -> None:
        if change := changed_term(self.terms, terms_of(settings)):
            raise UsageError(f"{change} for the reference")
        for name, role in settings.attributes.roles().items():
            learned = self.schema.roles.get(match_name(name, self.schema.roles))
            modelled = {"numeric", "categorical", "vector"}
            if learned is None or learned.kind == role.kind or name not in self.known:
                continue
            if modelled & {learned.kind, role.kind}:
                hint = "; attributes.mute needs no relearning" if role.kind == "ignored" else ""
                raise UsageError(
                    f"{name!r} is {role.kind}, but {learned.kind} in the reference{hint}"
                )


def terms_of(settings: MonitorSettings) -> dict[str, str]:
    size = settings.window.size
    return {
        "method": settings.method,
        "window.size": "unset" if size is None else str(write_span(size)),
        "segment_by": settings.segment_by or "unset",
    }


def changed_term(stored: dict[str, str], wanted: dict[str, str]) -> str | None:
    """A setting that was added since the terms were stored counts as unset in them."""
    for key, value in wanted.items():
        if (old := stored.get(key, "unset")) != value:
            return f"{key} is {value}, but was {old}"
    return None


REFERENCE = Form("reference", Reference, [format_2.reference])
