"""What a restart needs, and its bytes: a mark, a SHA-256 of the rest, a version, MessagePack."""

import hashlib
import uuid

import msgspec

from whydrift.storage import codec, format_2
from whydrift.storage.codec import Form

_MARK = b"whydrift"
_HEAD = len(_MARK) + hashlib.sha256().digest_size


class Damaged(ValueError):
    """The bytes are not the ones that were written."""


class Position(msgspec.Struct):
    """How far a topic has been read."""

    topic: str
    topic_id: str = ""
    lineage: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    """Goes with each commit, which tells our commits from an operator's."""
    offsets: dict[int, int] = {}
    followed: dict[int, int] = {}
    """Offsets that someone else gave the group, which we moved to and have not committed over."""


class Checkpoint(msgspec.Struct):
    position: Position
    monitor: bytes
    outputs: bytes
    ledger: bytes = b""
    """In a cluster, which of the replicas' panes the monitor has absorbed."""


CHECKPOINT = Form("checkpoint", Checkpoint, [format_2.checkpoint])


def encode(checkpoint: Checkpoint) -> bytes:
    body = CHECKPOINT.format.to_bytes(2) + codec.encode(checkpoint)
    return _MARK + hashlib.sha256(body).digest() + body


def decode(data: bytes) -> Checkpoint:
    body = memoryview(data)[_HEAD:]
    if data[:_HEAD] != _MARK + hashlib.sha256(body).digest():
        raise Damaged
    return CHECKPOINT.decode(body[2:], int.from_bytes(body[:2]))
