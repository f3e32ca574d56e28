"""Saying a thing once, in bounded memory, without a flood."""

from dataclasses import dataclass, field
from itertools import islice

from whydrift.events import AnyEvent, notice

# At most this many in any stretch of so many tuples. The others wait for a later turn.
_BURST, _STRETCH = 100, 10_000
# More than a stream can have fields.
_REMEMBERED = 10_000


@dataclass
class Notices:
    """said: how many tuples had been seen when each key was said, oldest first."""

    said: dict[str, int] = field(default_factory=dict)

    def once(self, monitor: str, key: str, message: str, seen: int) -> list[AnyEvent]:
        if key in self.said:
            return []
        burst_began = next(islice(reversed(self.said.values()), _BURST - 1, None), None)
        if burst_began is not None and seen - burst_began < _STRETCH:
            return []
        self.said[key] = seen
        if len(self.said) > _REMEMBERED:
            del self.said[next(iter(self.said))]
        return [notice(monitor, key, message)]
