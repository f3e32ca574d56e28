"""What people have asked not to be paged for: the like of an incident, for good or for a while."""

from dataclasses import dataclass

from whydrift.checks.finding import HOUR, Finding, Point

# A dismissal covers the like up to this many times as large, and for this many times as long.
_ALIKE = 2.0
_BRIEFEST_SECONDS, _BRIEFEST_TUPLES = HOUR, 5000


@dataclass
class Hush:
    """until: when a snooze ends, on the wall clock. None for a dismissal.

    latest: the last that is known of the dismissed incident, which says how long it lasted.
    """

    incident: str
    finding: Finding
    latest: Point
    until: float | None = None

    def covers(self, finding: Finding, now: Point) -> bool:
        old = self.finding
        if finding.cause == old.cause:
            return True
        same = (finding.severity, finding.kind, finding.attribute, finding.where)
        if same != (old.severity, old.kind, old.attribute, old.where):
            return False
        if self.until is not None:
            return True
        lasted = max(self.latest.seconds_since(old.onset), _BRIEFEST_SECONDS)
        brief = now.seconds_since(finding.onset) <= _ALIKE * lasted
        if lasted == float("inf"):
            tuples = max(self.latest.tuples - old.onset.tuples, _BRIEFEST_TUPLES)
            brief = now.tuples - finding.onset.tuples <= _ALIKE * tuples
        return brief and _size(finding) <= _ALIKE * _size(old)


def _size(finding: Finding) -> float:
    figures = finding.figures
    if figures.factor:
        return max(abs(figures.factor), 1 / abs(figures.factor))
    if figures.measure == "tuples_a_minute":
        return 1 - (figures.now or 0) / (figures.before or 1)
    return abs((figures.now or 0) - (figures.before or 0))
