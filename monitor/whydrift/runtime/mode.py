"""The two ways to run a monitor, alone or as one of several replicas, as the loop sees them."""

from typing import Any, Protocol

from whydrift.data.batch import Batch
from whydrift.engine.status import Status
from whydrift.runtime.driver import Command
from whydrift.runtime.feed import Feed, FeedListener
from whydrift.storage.checkpoint import Checkpoint

JOINING = "joining the consumer group"
"""The one reason for not being ready that is no trouble, and is not logged."""


class Mode(FeedListener, Protocol):
    instance: str | None
    """A lasting name in the consumer group, if it should have one."""
    partial: bool

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The latest one. Other threads may read it."""

    @property
    def checkpoint_time(self) -> float | None: ...

    @property
    def merging(self) -> bool: ...

    @property
    def problem(self) -> str | None: ...

    @property
    def busy(self) -> bool:
        """Whether work is under way that the next turn should not keep waiting."""

    def room(self) -> int:
        """How many tuples it can take now."""

    def connect(self) -> None: ...

    def interrupted(self) -> None:
        """Reading does not go on from where it stopped, so a gap in time is no outage."""

    def take(self, batch: Batch, feed: Feed) -> None: ...

    def turn(self, feed: Feed | None) -> None:
        """Jobs, commands, checkpoints and commits. It never waits for long."""

    def command(self, command: Command) -> None: ...

    def answers(self) -> list[tuple[Command, Any]]: ...

    def status(self) -> Status: ...

    def finish(self, feed: Feed | None, deadline: float) -> bool:
        """Flushes, saves and commits for the last time. False if the state was not saved."""

    def disconnect(self) -> None: ...

    def close(self) -> None: ...
