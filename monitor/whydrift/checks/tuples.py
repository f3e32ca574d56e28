"""Checking tuples against a reference, and writing a `tuple` event for each that fails."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import UNSET

from whydrift import formatting
from whydrift.data.arrays import Floats, Ints
from whydrift.data.batch import Batch
from whydrift.data.values import cut
from whydrift.events import Share, TupleEvent, Value
from whydrift.invariants.findings import Findings
from whydrift.invariants.formulas import Formula
from whydrift.privacy.policy import Policy
from whydrift.privacy.redaction import masked
from whydrift.privacy.rows import columns_shown, displayed, records
from whydrift.reference.model import Reference
from whydrift.settings.monitor import MonitorSettings

# The largest power of ten that a float holds exactly.
_EXACT_POWER = 22


@dataclass(frozen=True)
class Alerts:
    """A batch's alerts. rows: (n,) rising. responsibility: (n, a), weighted by violation."""

    rows: Ints
    violation: Floats
    responsibility: Floats
    events: list[TupleEvent]

    def between(self, start: int, end: int) -> "Alerts":
        some = slice(*np.searchsorted(self.rows, [start, end]).tolist())
        return Alerts(
            self.rows[some], self.violation[some], self.responsibility[some], self.events[some]
        )


def worst_first(violation: Floats, p_value: Floats) -> Ints:
    """The order of non-conformance. Violation saturates at 1, and the p-value goes on."""
    return np.lexsort((np.nan_to_num(p_value), -violation))


def worst(alerts: Iterable[TupleEvent], most: int) -> list[TupleEvent]:
    alerts = list(alerts)
    scores = np.array([(alert.violation, alert.p_value) for alert in alerts], float).reshape(-1, 2)
    return [alerts[index] for index in worst_first(*scores.T)[:most].tolist()]


@dataclass
class Explainer:
    reference: Reference
    settings: MonitorSettings
    policy: Policy
    _formulas: dict[tuple[int, int], Formula | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        schema = self.reference.invariants.schema
        self._secret = self.policy.hidden(schema.attributes)
        self.mute = schema.among(self.settings.attributes.mute)

    def find(self, rows: Batch) -> Findings:
        table = self.reference.invariants.schema.encode(rows, self.mute)
        return self.reference.invariants.check(table, self.settings.false_alert_rate, self._secret)

    def check(self, rows: Batch) -> Alerts:
        found = self.find(rows)
        weighted = found.responsibility(len(self._secret)) * found.violation[:, None]
        events = self._events(rows.take(found.rows), found) if len(found.rows) else []
        if self.policy.secrets.sensitive:
            events = [masked(event, self.policy) for event in events]
        return Alerts(found.rows, found.violation, weighted, events)

    def _formula(self, attribute: int, rule: int) -> Formula | None:
        if (attribute, rule) not in self._formulas:
            formula = self.reference.invariants.formula(attribute, rule, self._secret)
            self._formulas[attribute, rule] = formula
        return self._formulas[attribute, rule]

    def _events(self, rows: Batch, found: Findings) -> list[TupleEvent]:
        name, policy, display = self.settings.name, self.policy, self.settings.attributes.display
        columns = columns_shown(self.reference.invariants.schema, rows, policy)
        ends = np.searchsorted(found.causes.alert, np.arange(len(rows) + 1)).tolist()
        entries, invariants = self._entries(found, columns, ends[:-1])
        scale = 10.0 ** np.minimum(2 - np.floor(np.log10(found.p_value)), _EXACT_POWER)
        p_value = np.maximum(np.rint(found.p_value * scale), 1) / scale
        unset: Iterable[Any] = repeat(UNSET)
        return [
            TupleEvent(
                id=f"{name}/{partition}/{offset}",
                monitor=name,
                partition=partition,
                offset=offset,
                timestamp=time,
                reference=self.reference.id,
                violation=violation,
                p_value=p,
                responsibility=entries[start:end],
                invariant=invariants[start],
                values=values,
                display=shown,
            )
            for partition, offset, time, violation, p, start, end, values, shown in zip(
                rows.partition.tolist(),
                rows.offset.tolist(),
                formatting.timestamps(rows.time),
                np.maximum(found.violation.round(4), 1e-4).tolist(),
                _nullable(p_value),
                ends,
                ends[1:],
                records(columns, len(rows)) if policy.shows_rows else unset,
                displayed(rows, display, policy) if policy.shows_rows and display else unset,
                strict=False,
            )
        ]

    def _entries(
        self, found: Findings, columns: dict[str, list[Value]], starts: list[int]
    ) -> tuple[list[Share], list[str | None]]:
        causes, schema = found.causes, self.reference.invariants.schema
        # Expected values are given to a hundredth of their range, and at least to the unit.
        width = np.maximum(np.nan_to_num(causes.high - causes.low, nan=1e3), 1e-20)
        scale = 10.0 ** np.maximum(2 - np.floor(np.log10(width)), 0)
        entries, invariants = [], []
        for alert, attribute, rule, share, centre, low, high in zip(
            causes.alert.tolist(),
            causes.attribute.tolist(),
            causes.rule.tolist(),
            formatting.rounded_shares(causes.share, starts),
            _nullable(np.rint(causes.expected * scale) / scale + 0.0),
            _nullable(np.floor(causes.low * scale) / scale),
            _nullable(np.ceil(causes.high * scale) / scale + 0.0),
            strict=True,
        ):
            name, formula = schema.attributes[attribute], self._formula(attribute, rule)
            invariants.append(formula.text if formula else None)
            if name not in columns:
                entries.append(Share(attribute=name, share=share))
                continue
            if centre is not None and name in schema.vocabularies:
                centre = cut(schema.vocabularies[name][int(centre)])
            entries.append(
                Share(
                    attribute=name,
                    share=share,
                    observed=columns[name][alert],
                    expected=centre,
                    expected_range=None if low is None else [low, high],
                    related=[n for n in formula.attributes if n != name] if formula else [],
                )
            )
        return entries, invariants


def _nullable(numbers: Floats) -> list[Any]:
    return list(np.where(np.isfinite(numbers), numbers, np.array(None)).tolist())
