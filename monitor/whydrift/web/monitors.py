"""The API of a daemon's monitors: what they have seen, and changing their references."""

from flask import Blueprint, Response, request
from msgspec import to_builtins
from werkzeug.exceptions import Forbidden, NotFound

from whydrift.errors import UsageError
from whydrift.events import AnyEvent, NoticeEvent, ReferenceEvent
from whydrift.runtime.control import Control, Report
from whydrift.settings.ui import UiSettings
from whydrift.web.evidence import Body, Evidence
from whydrift.web.history import History
from whydrift.web.overview import evidence, glance, overview
from whydrift.web.routes import add_views


class Monitors:
    def __init__(self, control: Control, settings: UiSettings) -> None:
        self._control, self._settings = control, settings
        self._histories: dict[str, History] = {}
        control.subscribe(self._remember)
        self.routes = Blueprint("monitors", __name__)
        self.routes.get("/<key>")(self._overview)
        self.routes.get("/<key>/reference/export")(self._export)
        self.routes.post("/<key>/reference/<any(accept, rollback, import):action>")(self._change)
        add_views(self.routes, self._evidence)

    def glances(self) -> list[Body]:
        seen = [self._read(name) for name in self._control.names()]
        return [glance(report.status, history) | _health(report) for report, history in seen]

    def _history(self, name: str) -> History:
        return self._histories.get(name) or self._histories.setdefault(name, History())

    def _remember(self, name: str, events: list[AnyEvent]) -> None:
        history = self._history(name)
        history.add(events)
        history.observe(self._control.report(name).status)

    def _read(self, name: str) -> tuple[Report, History]:
        if name not in (names := self._control.names()):
            raise NotFound(f"no monitor has that name; there are {', '.join(names)}")
        report, history = self._control.report(name), self._history(name)
        history.observe(report.status)
        return report, history

    def _overview(self, key: str) -> Body:
        report, history = self._read(key)
        return overview(report.status, history) | _health(report)

    def _evidence(self, key: str) -> Evidence:
        report, history = self._read(key)
        return evidence(report.status, history, request.args.get("incident"))

    def _export(self, key: str) -> Response:
        status = self._read(key)[0].status
        if status.policy.secrets and not self._settings.export_sensitive:
            raise Forbidden(
                f"an export holds real rows with all their values, which {key} is set to hide; "
                "set ui.export_sensitive: true to allow it"
            )
        return Response(self._control.export_reference(key), mimetype="application/octet-stream")

    def _change(self, key: str, action: str) -> Body:
        self._read(key)
        if action == "import":
            events = self._control.import_reference(key, request.get_data())
        else:
            events = (self._control.accept if action == "accept" else self._control.rollback)(key)
        changes = [event for event in events if isinstance(event, ReferenceEvent)]
        if not changes:
            notices = [event.message for event in events if isinstance(event, NoticeEvent)]
            raise UsageError(notices[0] if notices else "the reference was not changed")
        answer: Body = to_builtins(changes[-1])
        return answer


def _health(report: Report) -> Body:
    problem = report.health.reason or None
    if report.partial:
        problem = "this process holds only some of the topic's partitions, so it gives no verdict"
    elif not report.merging and not problem:
        problem = "another replica gives the verdict; this page shows only its own alerts"
    return {"lag": report.lag, "last_tuple_time": report.last_tuple_time, "problem": problem}
