"""Slow work: a pure function of a snapshot, and what the monitor then does with its result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from whydrift.errors import UsageError
from whydrift.events import AnyEvent

# The monitor takes no tuples while an "awaited" job runs.
JobKind = Literal["awaited", "learning", "exemplars"]


@dataclass(eq=False)
class Job:
    kind: JobKind
    work: Callable[[], Any]
    then: Callable[[Any], list[AnyEvent]]

    def run(self) -> Any:
        """Safe in any thread. A fault in the data is returned, for `then` to deal with."""
        try:
            return self.work()
        except UsageError as error:
            return error


@dataclass
class Jobs:
    """Runs each job at once, or if `deferred` keeps it for the caller to run."""

    deferred: bool
    waiting: list[Job] = field(default_factory=list)
    unfinished: list[Job] = field(default_factory=list)

    def submit(self, job: Job, at_once: bool = False) -> list[AnyEvent]:
        if at_once or not self.deferred:
            return job.then(job.run())
        self.waiting.append(job)
        self.unfinished.append(job)
        return []

    def take(self) -> list[Job]:
        taken, self.waiting = self.waiting, []
        return taken

    def finish(self, job: Job, result: Any) -> list[AnyEvent]:
        if job not in self.unfinished:
            return []
        self.unfinished.remove(job)
        return job.then(result)

    def busy(self, kind: JobKind) -> bool:
        return any(job.kind == kind for job in self.unfinished)

    def cancel(self, *kinds: JobKind) -> None:
        """Their results will be ignored."""
        self.waiting = [job for job in self.waiting if job.kind not in kinds]
        self.unfinished = [job for job in self.unfinished if job.kind not in kinds]
