"""Taking things out of events: values that a reader may not have, and names that are values."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TypeVar, assert_never, cast

from msgspec import UNSET
from msgspec.structs import replace

from whydrift.events import (
    AnyEvent,
    AttributeRole,
    Exemplar,
    ExemplarsEvent,
    IncidentEvent,
    NoticeEvent,
    Part,
    ReferenceEvent,
    RejectedEvent,
    Share,
    SummaryEvent,
    TupleEvent,
    WindowEvent,
)
from whydrift.privacy.policy import Policy, Secrets

P = TypeVar("P", bound=Part)
E = TypeVar("E", bound=AnyEvent)
_MOST_NAMED = 3


class Detail(IntEnum):
    """How much of the users' data an event carries. The engine's own carry ROWS."""

    NAMES = 0
    """Attributes' names, statistics, and the segments that the user asked for."""
    VALUES = 1
    """Also the blamed attributes' values, and the display fields."""
    ROWS = 2


_VALUES = Detail.VALUES


def reduced(event: AnyEvent, detail: Detail) -> AnyEvent:
    # This is what nearly every event of a storm needs, so it comes first.
    if detail is _VALUES and isinstance(event, TupleEvent):
        return replace(event, values=UNSET)
    if detail is Detail.ROWS:
        return event
    match event:
        case TupleEvent():
            causes = [
                Share(attribute=cause.attribute, share=cause.share, related=cause.related)
                for cause in event.responsibility
            ]
            blank = {"values": UNSET, "display": UNSET, "invariant": UNSET}
            return replace(event, responsibility=causes, **blank)
        case ExemplarsEvent():
            sets = {name: [_bare(one, detail) for one in each] for name, each in event.sets.items()}
            return replace(event, **sets)
        case IncidentEvent():
            return event if detail else replace(event, summary=_summary_of_names(event))
        case WindowEvent() | ReferenceEvent() | RejectedEvent() | NoticeEvent() | SummaryEvent():
            return event
    assert_never(event)


def names_only(event: E) -> E:
    return cast(E, reduced(event, Detail.NAMES))


def _bare(exemplar: Exemplar, detail: Detail) -> Exemplar:
    return replace(exemplar, values=UNSET, display=exemplar.display if detail else UNSET)


def _summary_of_names(incident: IncidentEvent) -> str:
    what = "has drifted"
    if incident.state == "closed":
        recovered = incident.resolution == "recovered"
        what = "is back to normal" if recovered else "has another reference, ending the incident"
    sentence = f"{incident.monitor} {what}"
    if incident.segments:
        sentence += f" in {', '.join(incident.segments[:5])}"
    if blamed := incident.responsibility[:_MOST_NAMED]:
        shares = ", ".join(f"{part.attribute} ({part.share:.0%})" for part in blamed)
        sentence += f"; most responsible: {shares}"
    return f"{sentence}."


def masked(part: P, policy: Policy) -> P:
    """With every attribute called what the policy calls it."""
    if not policy.secrets.sensitive:
        return part
    changes: dict[str, Any] = {}
    for field in part.__struct_fields__:
        value = getattr(part, field)
        if field == "attribute":
            changes[field] = policy.name(value)
        elif field in ("related", "distinguishing") and value:
            changes[field] = policy.names(value)
        elif isinstance(value, list) and value and isinstance(value[0], Part):
            changes[field] = _united([masked(item, policy) for item in value])
    return replace(part, **changes)


def _united(parts: list[Any]) -> list[Any]:
    """Attributes that have come to share a name are listed once."""
    if isinstance(parts[0], AttributeRole):
        return list({part.attribute: part for part in parts}.values())
    if not isinstance(parts[0], Share):
        return parts
    united: dict[str, Share] = {}
    for part in parts:
        if first := united.get(part.attribute):
            part = replace(first, share=round(first.share + part.share, 4))
        united[part.attribute] = part
    return sorted(united.values(), key=lambda part: -part.share)


def all_masked(events: Iterable[AnyEvent], policy: Policy) -> list[AnyEvent]:
    if not policy.secrets.sensitive:
        return list(events)
    return [masked(event, policy) for event in events]


def made_safe(event: E, secrets: Secrets) -> E:
    """An event that was made under other settings, and so may quote what is now hidden."""
    if not secrets:
        return event
    return names_only(masked(event, Policy(secrets)))
