"""An event as the body of a Slack incoming webhook."""

import html

from msgspec import UNSET

from whydrift.events import (
    AnyEvent,
    IncidentEvent,
    NoticeEvent,
    ReferenceEvent,
    RejectedEvent,
    Share,
    TupleEvent,
    WindowEvent,
    type_name,
)
from whydrift.terminal.text import printable

# Slack cuts a text at 3,000 characters, and escaping lengthens it.
_LONGEST = 2500


def slack_message(event: AnyEvent, link: str | None) -> dict[str, object]:
    lines = [_plain(line) for line in _lines(event)]
    if link:
        lines.append(html.escape(link, quote=False))
    return {"text": "\n".join(lines), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _lines(event: AnyEvent) -> list[str]:
    heading = f"whydrift: {type_name(event)} {event.id}"
    match event:
        case IncidentEvent():
            what = f"{event.severity} incident {event.state} on {event.monitor}"
            # The sentence of an opening says since when; that of a closing does not.
            began = event.onset.timestamp if event.state == "closed" else None
            since = [f"Began at about {began}"] if began else []
            return [f"whydrift: {what} ({event.kind}, id {event.incident})", event.summary, *since]
        case TupleEvent():
            return [heading, *map(_blame, event.responsibility[:3])]
        case WindowEvent():
            return [heading, event.verdict, *map(_blame, event.responsibility[:3])]
        case (
            ReferenceEvent(action=detail)
            | RejectedEvent(reason=detail)
            | NoticeEvent(message=detail)
        ):
            return [heading, detail]
    return [heading]


def _blame(part: Share) -> str:
    observed = "" if part.observed is UNSET else f", observed {part.observed}"
    return f"{part.attribute}: {part.share:.0%} responsible{observed}"


def _plain(text: str) -> str:
    """`<!channel>` and `<url|label>` are markup to Slack, and `@channel` to its look-alikes."""
    return html.escape(printable(text)[:_LONGEST], quote=False).replace("@", "@\u200b")
