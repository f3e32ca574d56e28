"""One monitor's settings: the keys under `monitors:` that the engine itself reads."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from whydrift.data.names import covers, folded
from whydrift.data.roles import Kind, Role
from whydrift.rules.rule import Rule, parse_rule, quoted, required
from whydrift.settings.model import ModelSettings
from whydrift.settings.section import Section, Span

RuleText = Annotated[str, AfterValidator(lambda text: parse_rule(text).text)]


class AttributeSettings(Section):
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    vector: tuple[str, ...] = ()
    """Lists of numbers, such as embeddings. Each is blamed as one attribute."""
    watch: tuple[str, ...] = ()
    """Ids, times, codes and free text: watched for gaps, a new format and sticking."""
    display: tuple[str, ...] = ()
    """Shown with alerts and exemplars, and not modelled."""
    ignore: tuple[str, ...] = ()
    """Dropped on arrival."""
    sensitive: tuple[str, ...] = ()
    """Monitored, but their values are shown nowhere."""
    mute: tuple[str, ...] = ()
    """Treated as missing for now: they raise no alert and no drift. Needs no relearning."""
    required: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """A tuple that lacks one of these raises an alert, from the first tuple on."""

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        names = [name for group in self._groups().values() for name in set(group)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{twice[0]!r} is given two roles; keep one")
        if shown := [name for name in self.display if folded(name) in map(folded, self.sensitive)]:
            raise ValueError(f"{shown[0]!r} can't be both display and sensitive; keep one")
        return self

    def _groups(self) -> dict[Kind, tuple[str, ...]]:
        return {
            "numeric": self.numeric,
            "categorical": self.categorical,
            "vector": self.vector,
            "watched": self.watch,
            "display": self.display,
            "ignored": self.ignore,
        }

    def roles(self) -> dict[str, Role]:
        groups = self._groups().items()
        return {name: Role(kind, "declared") for kind, names in groups for name in names}


class ReferenceSettings(Section):
    warmup: Span | None = None
    """Learn from this many tuples, or this much event time."""
    file: Path | None = None
    """Learn from a CSV, TSV, JSON Lines or Parquet file."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.warmup is not None and self.file is not None:
            raise ValueError("give warmup or file, not both")
        return self


class WindowSettings(Section):
    size: Span | None = None
    """Tuples or a duration. By default, at least 1,000 tuples and a minute."""
    step: Span | None = None
    """How far the window moves at a time. Half its size unless given."""

    @model_validator(mode="after")
    def _step_fits(self) -> Self:
        if self.step is None:
            return self
        if self.size is None:
            raise ValueError("step needs a size too")
        if type(self.size) is not type(self.step):
            raise ValueError("size and step should both be tuples, or both be durations")
        if not 1 <= self.size / self.step <= 100:  # type: ignore[operator]
            raise ValueError("step should be from a hundredth of size up to size")
        return self


class ExemplarSettings(Section):
    count: int = Field(default=10, ge=1, le=50)
    """Exemplars for each side."""
    every: Span = timedelta(seconds=30)
    """A duration, or a number of windows."""
    mode: Literal["rows", "prototypes"] = "rows"
    """`prototypes` shows averages of at least 20 rows, and no real row."""


class MonitorSettings(Section):
    name: str = "stream"
    attributes: AttributeSettings = AttributeSettings()
    rules: tuple[RuleText, ...] = ()
    """Conditions that every tuple should meet, such as `amount >= 0`."""
    model: ModelSettings = ModelSettings()
    """The fields that are a model's outputs, its version and its label."""
    segment_by: str | None = None
    """An attribute whose values each get a verdict of their own."""
    event_time: str | None = None
    """The field that holds each tuple's time. The Kafka timestamp unless given."""
    reference: ReferenceSettings = ReferenceSettings()
    learning: Literal["continuous", "frozen", "rolling"] | None = None
    """`continuous` unless given; `frozen` with a reference file."""
    method: Literal["local", "extune"] = "local"
    false_alert_rate: float = Field(default=0.001, gt=0, le=0.1)
    """The share of normal tuples that may raise an alert."""
    window: WindowSettings = WindowSettings()
    exemplars: ExemplarSettings = ExemplarSettings()
    change_detector: str = "page-hinkley"
    """The plugin that dates an incident's onset."""

    @model_validator(mode="after")
    def _segments_can_be_named(self) -> Self:
        if self.segment_by and covers(
            self.attributes.sensitive + self.attributes.ignore, self.segment_by
        ):
            raise ValueError("segment_by can't be sensitive or ignored: its values are shown")
        return self

    @model_validator(mode="after")
    def _rules_can_be_checked(self) -> Self:
        for rule in self.checked_rules:
            for name in rule.fields:
                if covers(self.attributes.ignore, name):
                    raise ValueError(
                        f"the rule {quoted(rule.text)} names {name!r}, which attributes.ignore "
                        "drops; list it under attributes.watch instead, or remove the rule"
                    )
        return self

    @model_validator(mode="after")
    def _model_fields_are_no_attributes(self) -> Self:
        model, attributes = self.model, self.attributes
        roles = {folded(name): role.kind for name, role in attributes.roles().items()}
        for name in model.fields:
            if roles.get(folded(name), "display") != "display" or covers(attributes.ignore, name):
                raise ValueError(f"{name!r} has a role under both model and attributes; keep one")
            if folded(name) in (folded(self.segment_by or ""), folded(self.event_time or "")):
                raise ValueError(f"{name!r} is the model's, so it can't segment or time the inputs")
        if model.labels and covers(attributes.ignore, model.labels.key):
            raise ValueError(
                "attributes.ignore drops model.labels.key; list it under attributes.watch instead"
            )
        if model.version and covers(attributes.sensitive, model.version):
            raise ValueError("model.version can't be sensitive: its values are shown")
        return self

    @property
    def checked_rules(self) -> tuple[Rule, ...]:
        """`rules` and then `attributes.required`, each once."""
        if not (self.rules or self.attributes.required):
            return ()
        rules = [*map(parse_rule, self.rules), *map(required, self.attributes.required)]
        return tuple({rule.text: rule for rule in rules}.values())
