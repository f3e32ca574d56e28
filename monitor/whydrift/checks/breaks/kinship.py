"""When a break that has just been found is not news, but the doing of one that is open."""

from whydrift.checks.breaks.diagnosis import Break
from whydrift.checks.breaks.profile import BLAME, GAPS

# Breaks of one kind, in the same subgroup, that begin within this many tuples or seconds are one.
_TOGETHER = 100, 3.0


def one_cause(old: Break, new: Break) -> bool:
    """The same fault has spread beyond its subgroup, or has shown in another attribute."""
    first, second = old.finding, new.finding
    if first.kind != second.kind or old.lost:
        return False
    if second.attribute in first.weights:
        return True
    near = abs(second.onset.tuples - first.onset.tuples) <= _TOGETHER[0]
    return first.where == second.where and (
        near or second.onset.seconds_since(first.onset) <= _TOGETHER[1]
    )


def casts(old: Break, new: Break) -> bool:
    """Whether `new` is only a shadow of `old`, which has been there for as long.

    The invariants misjudge a neighbour without the broken cell, a swap moves gaps too, and a lost
    subgroup takes its own values of other attributes with it.
    """
    first, second = old.finding, new.finding
    if old.lost and new.lead.sign == "absent":
        return second.onset.tuples <= first.found.tuples
    own_gaps = new.lead.sign in GAPS and old.lead.sign not in GAPS
    if not (new.lead.sign in BLAME or (own_gaps and second.attribute in first.weights)):
        return False
    later = (second.onset.tuples - first.found.tuples) * (first.figures.subgroup_share or 1)
    return later <= _TOGETHER[0] or second.onset.seconds_since(first.found) <= _TOGETHER[1]
