"""What people can ask of a monitor."""

from typing import Literal

import msgspec

Answer = Literal["accept", "dismiss", "snooze", "undo"]


class AcceptReference(msgspec.Struct, frozen=True, tag=True):
    """seen: the id of the reference that the person saw. It is refused if another is in use."""

    seen: str | None = None


class RollBack(msgspec.Struct, frozen=True, tag=True):
    seen: str | None = None


class ImportReference(msgspec.Struct, frozen=True, tag=True):
    export: bytes


class AnswerIncident(msgspec.Struct, frozen=True, tag=True):
    """seconds: of a snooze."""

    incident: str
    answer: Answer
    seconds: float = 0.0


class ExportReference(msgspec.Struct, frozen=True, tag=True):
    """Its answer is the export's bytes. That of the others is their events."""


Change = AcceptReference | RollBack | ImportReference | AnswerIncident
