"""`replay --report`: the live page as one file, holding its code and the answers it would get."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec
from jinja2 import Environment, PackageLoader

from whydrift import formatting
from whydrift.engine.status import Status
from whydrift.events import AnyEvent
from whydrift.web.assets import POLICY, SCRIPTS, STATIC, plotly_script
from whydrift.web.evidence import Body, Evidence
from whydrift.web.history import CLOSED_WITH_ROWS, History
from whydrift.web.overview import evidence, overview
from whydrift.web.private import write_private
from whydrift.web.worst_tuples import MOST_TUPLES

# Each is a histogram and a scatter plot, which are what make the file large.
_ATTRIBUTES_OF_STREAM = 24
_ATTRIBUTES_OF_INCIDENT = 5


class Report:
    def __init__(self, title: str, status: Callable[[], Status]) -> None:
        self._title, self._status = title, status
        self._history = History(whole_stream=True)

    def add(self, events: list[AnyEvent]) -> None:
        self._history.add(events)
        self._history.observe(self._status())

    def write(self, path: Path) -> None:
        sources = [plotly_script(), *(STATIC / name for name in SCRIPTS)]
        scripts = [source.read_text("utf-8") for source in sources]
        inline = {
            "policy": f"{POLICY}; script-src {' '.join(map(_fingerprint, scripts))}",
            "style": (STATIC / "page.css").read_text("utf-8"),
            "scripts": scripts,
            # No name or value can end the element that holds it.
            "answers": msgspec.json.encode(list(self._answers())).decode().replace("<", r"\u003c"),
        }
        templates = Environment(loader=PackageLoader("whydrift.web"), autoescape=True)
        write_private(path, templates.get_template("page.html").render(inline=inline).encode())

    def _answers(self) -> Iterator[Body]:
        status, history = self._status(), self._history
        blame = formatting.shares(status.totals.responsibility)
        monitor = overview(status, history) | {"title": self._title, "responsibility": blame}
        path = f"monitors/{quote(status.name, safe='')}"
        yield {"path": "monitors", "body": {"monitors": [monitor]}}
        yield {"path": path, "body": monitor}
        if status.reference is None:
            return
        whole = Evidence.of(status, history.recent_tuples(status), blame)
        yield from _view_answers(whole, path, None, _ATTRIBUTES_OF_STREAM)
        for held in history.incidents(status)[: len(status.incidents) + CLOSED_WITH_ROWS]:
            during = evidence(status, history, held.id)
            yield from _view_answers(during, path, held.id, _ATTRIBUTES_OF_INCIDENT)


def _view_answers(shown: Evidence, path: str, incident: str | None, most: int) -> Iterator[Body]:
    names = shown.attributes()[:most]
    bodies = [
        ("tuples", None, shown.top_tuples(MOST_TUPLES)),
        ("exemplars", None, shown.kinds_of_row()),
        ("reference", None, shown.describe()),
        *(
            ("attribute", name, shown.then_and_now(name, None) | {"choices": names})
            for name in (None, *names)
        ),
    ]
    for view, name, body in bodies:
        yield {"path": f"{path}/{view}", "incident": incident, "name": name, "body": body}


def _fingerprint(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
