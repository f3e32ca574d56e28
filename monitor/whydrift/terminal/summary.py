"""What `replay` prints for people: a stream's events, gathered in bounded memory."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from whydrift.checks.tuples import worst
from whydrift.engine.status import Status
from whydrift.events import (
    AnyEvent,
    ExemplarsEvent,
    IncidentEvent,
    NoticeEvent,
    ReferenceEvent,
    RejectedEvent,
    Share,
    SummaryEvent,
    TupleEvent,
    WindowEvent,
)
from whydrift.terminal import events as draw
from whydrift.terminal.text import counted, printable

_MOST = 10
_WORST = 5


class Summary:
    def __init__(self) -> None:
        self._windows = self._drifting = self._opened = 0
        self._reference: ReferenceEvent | None = None
        self._blame: list[Share] = []
        self._worst: list[TupleEvent] = []
        self._incidents: list[IncidentEvent] = []
        self._notices: list[str] = []
        self._rejections: dict[str, RejectedEvent] = {}
        self._exemplars: ExemplarsEvent | None = None

    def add(self, events: Iterable[AnyEvent]) -> None:
        for event in events:
            match event:
                case TupleEvent():
                    self._worst.append(event)
                case WindowEvent():
                    self._windows += 1
                    self._drifting += event.drift
                case IncidentEvent():
                    self._opened += event.state == "opened"
                    if self._opened <= _MOST:
                        self._incidents.append(event)
                case ExemplarsEvent() if not self._exemplars or event.mmd2 > self._exemplars.mmd2:
                    self._exemplars = event
                case RejectedEvent():
                    self._rejections.setdefault(event.reason, event)
                case NoticeEvent() if len(self._notices) < _MOST:
                    self._notices.append(event.message)
                case ReferenceEvent():
                    self._reference = event
                case SummaryEvent():
                    self._blame = event.responsibility
        self._worst = worst(self._worst, _WORST)

    def print(self, console: Console, status: Status) -> None:
        console.print(Text(self._headline(status), "bold"), soft_wrap=True)
        for reason, count in status.totals.rejected.items():
            first = self._rejections[reason]
            why = printable(first.detail or reason)
            console.print(Text(f"{count:,} rejected, the first at row {first.offset:,}: {why}"))
        for notice in self._notices:
            console.print(Text(printable(notice), "yellow"), soft_wrap=True)
        if learned := self._reference:
            console.print("", draw.reference(learned), sep="\n", soft_wrap=True)
        if self._worst:
            console.print("\nResponsibility over the stream", style="bold")
            console.print(draw.shares(self._blame))
            console.print("\nLeast conforming tuples (rows count from 0)", style="bold")
            for event in self._worst:
                console.print(draw.alert(event, f"row {event.offset:,}"))
        if self._incidents:
            console.print("", *map(draw.incident, self._incidents))
        if (unshown := self._opened - _MOST) > 0:
            console.print(f"{unshown:,} more incidents; --format json has them all.")
        if self._exemplars and self._drifting:
            console.print("\nThe window that differs most from the reference", style="bold")
            console.print(draw.exemplars(self._exemplars, console.width))

    def _headline(self, status: Status) -> str:
        totals = status.totals
        read = counted(totals.tuples, "tuple")
        if not totals.checked:
            return (
                f"{read}, none checked: too few to learn a reference from and go on to check. "
                "Give --reference FILE, a longer stream, or a shorter reference.warmup."
            )
        lines = [
            f"{read}, {totals.checked:,} checked: {counted(totals.alerts, 'alert')} "
            f"({totals.alerts / totals.checked:.2%}; a steady stream gives up to about "
            f"{status.false_alert_rate:.2%}).",
            f"Drift in {self._drifting:,} of {counted(self._windows, 'window')}; "
            f"{counted(self._opened, 'incident')}"
            + (f", {len(status.incidents)} still open." if status.incidents else ".")
            if self._windows
            else "They fill no window, so there is no verdict on drift.",
        ]
        if status.phase == "provisional":
            lines.append(
                "The reference was still provisional at the end, so no warning could open. "
                "Give --reference FILE, or --set reference.warmup=TUPLES."
            )
        return "\n".join(lines)
