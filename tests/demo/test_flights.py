from itertools import islice

import pytest

from whydrift.cli.commands.demo import Fault
from whydrift.demo.flights import Flights, acts


@pytest.mark.parametrize(
    ("fault", "held"),
    [
        (Fault.tour, Flights.with_both_faults),
        (Fault.overlap, Flights.with_both_faults),
        (Fault.both, Flights.in_kilometres),
        (Fault.miles, Flights.in_kilometres),
        (Fault.surge, Flights.with_surge),
        (Fault.none, Flights.steady),
    ],
)
def test_hold_never_mends(fault, held):
    *_, last = acts(fault, hold=True)
    assert (last.flights, last.length(500)) == (held, None)


def test_with_no_fault_it_stays_steady():
    (only,) = acts(Fault.none)
    assert (only.flights, only.length(500)) == (Flights.steady, None)


def test_at_any_rate_an_act_is_long_enough_to_open_or_close_an_incident():
    for act in islice(acts(), 1, 7):
        assert act.length(20_000) > 5 * 20_000
        assert act.length(50) > 3000
