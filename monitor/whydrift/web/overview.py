"""An overview of a monitor: its state, timeline and incidents, and the evidence behind each."""

from dataclasses import replace

from msgspec import UNSET, to_builtins

from whydrift.engine.status import Status
from whydrift.errors import UsageError
from whydrift.events import Exemplar, IncidentEvent, Share
from whydrift.web.evidence import Body, Evidence
from whydrift.web.history import History, IncidentRecord

_SPARK_POINTS = 60


def glance(status: Status, history: History) -> Body:
    """Enough for a list of monitors."""
    reference, totals = status.reference, status.totals
    incident = next((held for held in history.incidents() if held.closed is None), None)
    points = history.timeline()[-_SPARK_POINTS:]
    return {
        "name": status.name,
        "phase": status.phase,
        "progress": status.progress,
        "tuples": totals.tuples,
        "alerts": totals.alerts,
        "rejected": sum(totals.rejected.values()),
        "false_alert_rate": status.false_alert_rate,
        "reference": reference and {"id": reference.id, "size": reference.size},
        "can_roll_back": status.can_roll_back,
        "window": status.window,
        "incident": _incident(incident, status) if incident and status.incident else None,
        "timeline": [{"alert_ratio": point.alert_ratio, "drift": point.drift} for point in points],
    }


def overview(status: Status, history: History) -> Body:
    return glance(status, history) | {
        "timeline": history.timeline(),
        "incidents": [_incident(held, status) for held in history.incidents()],
        "responsibility": _latest_blame(status),
        "exemplars": status.exemplars and status.exemplars.id,
    }


def _latest_blame(status: Status) -> list[Share]:
    return status.window.responsibility if status.window else []


def _when(event: IncidentEvent) -> Body:
    return {"timestamp": event.timestamp, "tuples_seen": event.tuples_seen}


def _incident(held: IncidentRecord, status: Status) -> Body:
    kept = ("onset", "summary", "responsibility", "segments", "historical", "reference")
    return {
        "id": held.id,
        **{key: getattr(held.opened, key) for key in kept},
        "opened": _when(held.opened),
        "closed": held.closed and _when(held.closed) | {"resolution": held.closed.resolution},
        "peak_alert_ratio": held.peak_alert_ratio,
        "example": _example(held) if status.policy.shows_rows else None,
        "appeared": _appeared(held),
    }


def _example(held: IncidentRecord) -> Body | None:
    """If many tuples blame the incident's attribute, the cause with the shortest relation."""
    names = [entry.attribute for entry in held.opened.responsibility[:1]]
    causes = [(alert.responsibility[0], alert.invariant or "") for alert in held.tuples]
    fitting = [
        (cause, invariant)
        for cause, invariant in causes
        if cause.attribute in names and cause.expected not in (None, UNSET)
    ]
    if len(fitting) <= max(len(causes) / 2, 5):
        return None
    # Where several attributes share the blame, one's expected value rests on the others' repair.
    sole = [pair for pair in fitting if pair[0].share == 1]
    cause, invariant = min(sole or fitting, key=lambda pair: (not pair[0].related, len(pair[1])))
    example: Body = to_builtins(cause) | {"invariant": invariant or None}
    return example


def _appeared(held: IncidentRecord) -> Exemplar | None:
    """The kind of row whose share grew most."""
    exemplars = held.with_exemplars and held.with_exemplars.exemplars
    grown = exemplars.current_only if exemplars else []
    return max(grown, key=lambda one: one.current_share - one.reference_share, default=None)


def evidence(status: Status, history: History, incident: str | None) -> Evidence:
    """The evidence as it is now, or as it was during an incident."""
    if incident is None:
        return Evidence.of(status, history.recent_tuples(), _latest_blame(status))
    held = next((held for held in history.incidents() if held.id == incident), None)
    if held is None:
        raise UsageError("this incident is not held; the page keeps recent ones, until a restart")
    blame = held.opened.responsibility
    if held.closed is None:
        onset = held.opened.onset.tuples_seen
        fresh = status.exemplars and status.exemplars.tuples_seen > onset
        return Evidence.of(status, held.tuples, blame).with_exemplars_of(status if fresh else None)
    if held.status is None:
        past = Evidence.of(status, held.tuples, blame)
        return replace(past, rows=None).with_exemplars_of(None)
    return Evidence.of(held.status, held.tuples, blame).with_exemplars_of(held.with_exemplars)
