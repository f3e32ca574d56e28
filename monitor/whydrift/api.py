"""whydrift on data frames: learn from one, check another, and get frames back."""

import importlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, PackageLoader
from msgspec import UNSET, to_builtins
from threadpoolctl import threadpool_limits

from whydrift.config.validation import validated
from whydrift.data.arrays import Floats
from whydrift.data.batch import Batch
from whydrift.decode.frames import from_frame
from whydrift.engine import views
from whydrift.engine.status import Event
from whydrift.errors import UsageError
from whydrift.events import ExemplarsEvent, Severity, TupleEvent
from whydrift.formatting import listed
from whydrift.gate.columns import Columns
from whydrift.gate.run import Gate
from whydrift.gate.verdict import Verdict
from whydrift.predictions.fields import misspelt, set_apart
from whydrift.settings.monitor import MonitorSettings
from whydrift.study import Study
from whydrift.terminal.text import apart, shown
from whydrift.web.evidence import Evidence

Frame = Any
"""A pandas or polars DataFrame, an Arrow table, or a list of dicts."""

# Each alert is an event, so a large frame is given to a monitor in parts.
_ROWS_AT_A_TIME = 10_000
# The limit is the whole process's, so a second thread would take it for the setting to restore.
_BLAS_LIMITED = threading.Lock()
_ALERT_FIELDS = ("violation", "p_value", "invariant", "kind")
_EXEMPLAR_FIELDS = ("side", "reference_share", "current_share", "distinguishing")
_INCIDENT_FIELDS = ("severity", "kind", "attribute", "where", "onset", "ended", "summary", "impact")
_PERFORMANCE_FIELDS = (
    "version",
    "metric",
    "usual",
    "estimated",
    "low",
    "high",
    "measured",
    "labelled",
    "untrusted_ratio",
)


def learn(
    reference: Frame,
    *,
    method: Literal["local", "extune"] = "local",
    false_alert_rate: float = 0.001,
    attributes: Mapping[str, Sequence[str]] | None = None,
    exemplars: Mapping[str, Any] | None = None,
    rules: Sequence[str] = (),
    model: Mapping[str, Any] | None = None,
) -> "Model":
    """Learn the invariants of normal rows. The options are a monitor's keys of the same names."""
    keys: dict[str, Any] = {"method": method, "false_alert_rate": false_alert_rate}
    keys |= {"model": model or {}}
    keys |= {"attributes": attributes or {}, "exemplars": exemplars or {}, "rules": rules}
    settings = validated(MonitorSettings, keys, "learn", Path())
    return Model(Study.learn(from_frame(reference, settings), settings), _Frames.like(reference))


@dataclass(frozen=True)
class _Frames:
    """Makes frames of the kind that the caller gave, with pandas' labels for its rows."""

    library: str
    index: Any = None

    @classmethod
    def like(cls, frame: Frame) -> "_Frames":
        libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
        library = next(iter(libraries & {"pandas", "polars", "pyarrow"}), "")
        return cls(library, frame.index if library == "pandas" else None)

    def label(self, row: int) -> Any:
        return row if self.index is None else self.index[row]

    def of(self, columns: dict[str, Any], whole: bool = False) -> Frame:
        """whole: there is one row for each of the caller's."""
        if self.library == "pandas":
            pandas = importlib.import_module("pandas")
            return pandas.DataFrame(columns, index=self.index if whole else None)
        if self.library == "polars":
            return importlib.import_module("polars").DataFrame(columns, nan_to_null=True)
        if self.library == "pyarrow":
            return importlib.import_module("pyarrow").table(columns)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def of_records(self, records: list[Event], names: Sequence[str]) -> Frame:
        return self.of({name: [record.get(name) for record in records] for name in names})


class Model:
    """What `learn` found. It never changes."""

    def __init__(self, study: Study, frames: _Frames) -> None:
        self._study, self._frames = study, frames
        self._described = views.describe(study.reference, study.status.policy)

    def __repr__(self) -> str:
        reference = self._study.reference
        attributes = len(reference.schema.attributes)
        return f"<Model of {attributes} attributes, learned from {reference.size:,} tuples>"

    @property
    def invariants(self) -> Frame:
        """The formulas, each with when it holds and for what share of the reference's tuples."""
        names = ("formula", "when", "weight", "attributes")
        return self._frames.of_records(self._described["invariants"], names)

    @property
    def attributes(self) -> Frame:
        """Each column's role, and the reason for it."""
        names = ("attribute", "role", "reason")
        return self._frames.of_records(self._described["attributes"], names)

    @property
    def notices(self) -> list[str]:
        """What the reference is too small for, if anything."""
        return list(self._described["notices"])

    def check(self, frame: Frame) -> "Result":
        """Check each row against the invariants."""
        rows = from_frame(frame, self._study.settings)
        if not len(rows):
            raise UsageError("the frame to check has no rows")
        study = self._study.suited_to(rows)
        return Result(study, study.aligned(rows), _Frames.like(frame), self._study.rows)


class Result:
    """A frame, checked. In Jupyter it shows as the heat map of its ten worst tuples."""

    def __init__(self, study: Study, rows: Batch, frames: _Frames, learned: Batch) -> None:
        """learned: the reference's rows, with the columns that `study` has left out."""
        self._study, self._rows, self._frames, self._learned = study, rows, frames, learned
        self._checked = study.check(rows)
        columns = Columns(learned, study.settings)
        columns.read(study.reference.prepared(rows))
        self._empty = study.status.policy.names(columns.empty)
        # A gap breaks no invariant, so an empty column counts as a full violation in every row.
        gaps = dict.fromkeys(columns.empty, len(rows))
        self._shares = study.aggregate(self._checked.violation @ self._checked.responsibility, gaps)
        model = study.settings.model
        self.notices = [*study.notices, *misspelt(set_apart(rows, model), model)]

    def __repr__(self) -> str:
        return f"<Result: {self._sentence}>"

    def _repr_html_(self) -> str:
        return self.heat_map().html

    @property
    def _sentence(self) -> str:
        alerts = int((self._checked.violation > 0).sum())
        blamed = ", ".join(f"{one.attribute} {one.share:.0%}" for one in self._shares[:3])
        counted = f"{alerts:,} of {len(self._rows):,} tuples do not conform"
        empty = f"wholly empty: {listed(self._empty)}" if self._empty else ""
        return "; ".join(
            filter(None, [empty, counted, blamed and f"responsible: {blamed}", *self.notices])
        )

    @cached_property
    def _gate(self) -> Gate:
        gate = Gate(monitor := self._study.monitor(), self._learned)
        monitor.evaluator.describer.wanted = "none"
        # A window's matrices are small: more BLAS threads only spin.
        with _BLAS_LIMITED, threadpool_limits(1, "blas"):
            for start in range(0, len(self._rows), _ROWS_AT_A_TIME):
                gate.process(self._rows.take(slice(start, start + _ROWS_AT_A_TIME)))
            gate.end()
        return gate

    @cached_property
    def verdict(self) -> Verdict:
        """What `whydrift replay --fail-on` would find in these rows, in their order."""
        return self._gate.verdict()

    @property
    def passed(self) -> bool:
        """Whether the verdict has no cause of either severity."""
        return bool(self.verdict)

    def assert_passes(self, fail_on: Severity = "warning") -> None:
        """Raises AssertionError, with a line for each cause that is at least that severe."""
        if failures := self.verdict.failures(fail_on):
            raise AssertionError("\n".join(map(str, failures)))

    @property
    def incidents(self) -> Frame:
        """Each with its first row, and the row at which it ended if it did."""
        lines = [
            {
                "severity": opened.severity,
                "kind": opened.kind,
                "attribute": next((each.attribute for each in opened.responsibility), None),
                "where": ", ".join(f"{name} = {shown(v)}" for name, v in opened.where.items()),
                "onset": opened.onset.tuples_seen,
                "ended": closed.ended.tuples_seen if closed and closed.ended else None,
                "summary": opened.summary,
                "impact": opened.evidence.impact.relative if opened.evidence.impact else None,
            }
            for opened, closed in self._gate.incidents
        ]
        return self._frames.of_records(lines, _INCIDENT_FIELDS)

    @property
    def performance(self) -> Frame:
        """The model's, for each version and metric: estimated with its interval, and measured."""
        lines = [
            {
                **to_builtins(each),
                "metric": metric,
                "usual": each.usual.get(metric),
                "estimated": (found := each.estimated.get(metric)) and found.value,
                "low": found and found.low,
                "high": found and found.high,
                "measured": each.measured[metric].value if metric in each.measured else None,
            }
            for each in self._study.performance(self._rows, self._checked, self._gate.covers)
            for metric in each.estimated | each.measured
        ]
        return self._frames.of_records(lines, _PERFORMANCE_FIELDS)

    @cached_property
    def _ranking(self) -> tuple[Floats, Floats]:
        return self._study.ranking(self._rows, self._checked)

    @property
    def violations(self) -> Frame:
        """For each row: `violation`, from 0 to 1; its `p_value`; and a `score` to rank it by."""
        score, p_value = self._ranking
        columns = {"violation": self._checked.violation, "p_value": p_value, "score": score}
        return self._frames.of({name: array.copy() for name, array in columns.items()}, whole=True)

    @property
    def responsibility(self) -> Frame:
        """For each row, each attribute's share. A conforming row's are all 0."""
        names = map(self._study.status.policy.name, self._study.names)
        columns: dict[str, Any] = {}
        for name, shares in zip(names, self._checked.responsibility.T, strict=True):
            columns[name] = columns.get(name, 0) + shares
        return self._frames.of(columns, whole=True)

    @property
    def aggregate(self) -> Frame:
        """Each attribute's share over all the rows, in falling order."""
        return self._frames.of_records(to_builtins(self._shares), ("attribute", "share"))

    def top(self, k: int | None = 10) -> Frame:
        """The k worst tuples, or with None all: one line for each attribute that is blamed."""
        lines = [
            {"row": self._frames.label(event["offset"]), **event, **_cause(entry)}
            for event in to_builtins(self._worst(k))
            for entry in event["responsibility"]
        ]
        return self._frames.of_records(lines, ("row", *_cause({}), *_ALERT_FIELDS))

    def _worst(self, k: int | None) -> list[TupleEvent]:
        if k is not None and k < 1:
            raise UsageError("k should be at least 1")
        return self._study.worst(self._rows, self._checked, k or len(self._rows))

    @cached_property
    def _exemplars(self) -> ExemplarsEvent:
        return self._study.exemplars(self._rows)[0]

    @property
    def exemplars(self) -> Frame:
        """Rows that stand for the kinds that are shared, have vanished, or have appeared."""
        found = [
            {"set": group, "position": one.offset, **to_builtins(one)}
            for group, exemplars in self._exemplars.sets.items()
            for one in exemplars
        ]
        fixed = ("set", "position", *_EXEMPLAR_FIELDS)
        columns = {name: [one[name] for one in found] for name in fixed}
        rows = [one["values"] | one.get("display", {}) for one in found]
        for name in rows[0]:
            column = name
            while column in columns:
                column += "_"
            columns[column] = _uniform([row.get(name) for row in rows])
        return self._frames.of(columns)

    def heat_map(self, k: int = 10) -> "HeatMap":
        """The k worst tuples, each cell coloured by its attribute's responsibility."""
        top = Evidence.of(self._study.status, self._worst(k), self._shares).top_tuples(k)
        held = {name for event in top["tuples"] for name in event.values or ()}
        rows = [
            (self._frames.label(event.offset), event, _cells(event, top["columns"], held))
            for event in top["tuples"]
        ]
        templates = Environment(loader=PackageLoader("whydrift.web"), autoescape=True)
        template = templates.get_template("heat_map.html")
        return HeatMap(template.render(caption=self._sentence, rows=rows, **top))


@dataclass(frozen=True)
class HeatMap:
    """An HTML table with no script, which Jupyter shows."""

    html: str

    def _repr_html_(self) -> str:
        return self.html


def _cause(entry: Event) -> Event:
    """Numbers and texts in columns of their own, since a frame's column has one type."""
    low, high = entry.get("expected_range") or (None, None)
    numbers, texts = {}, {}
    for key in ("observed", "expected"):
        value = entry.get(key)
        numbers[key] = float(value) if isinstance(value, int | float) else None
        texts[f"{key}_text"] = value if isinstance(value, str) else None
    named = {key: entry.get(key) for key in ("attribute", "share")}
    return named | numbers | {"low": low, "high": high} | texts


def _uniform(values: list[Any]) -> list[Any]:
    kind = str if any(isinstance(value, str) for value in values) else float
    return [None if value is None else kind(value) for value in values]


def _cells(event: TupleEvent, columns: list[str], held: set[str]) -> list[dict[str, Any]]:
    """held: what any tuple shows. Only an alert about a model's output has the model's fields."""
    causes = {entry.attribute: entry for entry in event.responsibility}
    values = (event.values or {}) | (event.display or {})
    cells = []
    for name in columns:
        cause = causes.get(name)
        absent = "-" if name in held else "hidden"
        text, expected = shown(values[name]) if name in values else absent, None
        if cause and cause.expected not in (None, UNSET):
            text, expected = apart([cause.observed, cause.expected])
        cells.append({"text": text, "expected": expected, "share": cause.share if cause else 0})
    return cells
