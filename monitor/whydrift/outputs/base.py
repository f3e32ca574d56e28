"""The interface of an output plugin, found through the `whydrift.outputs` entry point."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from whydrift.kafka.settings import KafkaConfig
from whydrift.outputs.settings import OutputSettings
from whydrift.privacy.policy import Secrets

S = TypeVar("S", bound=OutputSettings)


@dataclass(frozen=True)
class OutputContext:
    name: str
    """What metrics and logs call this output."""
    monitor: str
    topic: str
    """The topic that the monitor watches."""
    kafka: KafkaConfig
    secrets: Secrets = field(default_factory=Secrets)
    """What the monitor hides now. Events that an output has stored may predate that."""


class Output(ABC, Generic[S]):
    """Somewhere that events go. A plugin needs only `add` and `flush`.

    Every method is called from the thread that polls Kafka, so none may block for longer than it
    is allowed. The constructor raises UsageError for a wrong setting, and RunError if it is worth
    trying again. If `add` raises, the same events are offered again later.
    """

    Settings: ClassVar[type[OutputSettings]] = OutputSettings
    """The model that validates this output's entry in the config."""

    typed: ClassVar[bool] = False
    """If True, `add` gets the types of `whydrift.events`, which spares making mappings of them."""

    failures = 0
    """Attempts at delivery that failed, other than by raising."""
    overflowed = 0
    """Events given up for lack of room, by an output that does not promise delivery."""

    def __init__(self, settings: S, context: OutputContext) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def add(self, events: Sequence[Any]) -> None:
        """Take events, already stripped of what this output may not carry. Don't change them."""

    @abstractmethod
    def flush(self, timeout: float) -> bool:
        """Say whether all that was added is safe, waiting at most `timeout` seconds for it.

        Offsets are committed only after True. It is called with 0 on every turn of the loop.
        """

    @property
    def backpressure(self) -> bool:
        """True while it holds so much that the monitor should stop reading."""
        return False

    def dump(self) -> bytes:
        """What to keep in the checkpoint. No secrets. It may be called after `close`."""
        return b""

    def load(self, state: bytes) -> None:
        """Resume from an earlier `dump`."""

    def close(self) -> None:
        """Let go of connections and files."""
