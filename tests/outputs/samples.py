"""Events whose every value from a tuple starts with a word that a test can look for."""

from contextlib import closing

from msgspec import convert

from whydrift.config.load import config_from
from whydrift.events import AnyEvent
from whydrift.runtime.sink import open_outputs

BLAME = {"attribute": "distance", "share": 1.0}
COMMON = {"monitor": "flights", "reference": "3f9a1c", "timestamp": None}


def alert(number=0, **changes):
    fields = {
        "type": "tuple",
        "id": f"flights/0/{number}",
        "partition": 0,
        "offset": number,
        "violation": 0.5,
        "p_value": None,
        "responsibility": [BLAME | {"observed": "blamed-1", "expected": "blamed-2"}],
        "invariant": "when dest = blamed-3",
        "values": {"carrier": "row-1"},
        "display": {"title": "display-1"},
    }
    return convert(COMMON | fields | changes, AnyEvent)


def window(number=0, **changes):
    fields = {"type": "window", "id": str(number), "tuples_seen": 10 * number, "size": 10}
    fields |= {"provisional": False, "verdict": "steady", "drift": False, "segments": []}
    fields |= {"p_value": None, "mmd2": None, "alert_ratio": 0, "mean_violation": 0}
    fields |= {"responsibility": [], "alert_responsibility": []}
    return convert(COMMON | fields | changes, AnyEvent)


def exemplars(carrier="exemplar-1"):
    one = {"side": "current", "reference_share": 0.1, "current_share": 0.1}
    one |= {"distinguishing": ["distance"], "values": {"carrier": carrier}}
    sets = {"shared": [one], "reference_only": [one], "current_only": [one]}
    fields = {"type": "exemplars", "id": "flights/exemplars/1", "window": "flights/window/1"}
    return convert(COMMON | fields | sets | {"tuples_seen": 9, "mmd2": 0.1}, AnyEvent)


def incident(number=0, **changes):
    fields = {
        "type": "incident",
        "id": f"flights/incident/{number}",
        "incident": str(number),
        "state": "opened",
        "severity": "critical",
        "kind": "stuck",
        "onset": {"tuples_seen": 5, "timestamp": "2013-01-21T10:15:00Z"},
        "tuples_seen": 9,
        "responsibility": [BLAME],
        "where": {"origin": "blamed-5"},
        "evidence": {"measure": "equal", "now": 0.9, "before": 0.01, "value": "blamed-4"},
        "summary": "distance is stuck at blamed-4 where origin is blamed-5",
        "segments": [],
        "historical": False,
    }
    return convert(COMMON | fields | changes, AnyEvent)


def opened(folder, *outputs, kafka=None, **monitor):
    keys = {
        "kafka": kafka or {"bootstrap_servers": "127.0.0.1:9092"},
        "monitors": [{"topic": "flights", "outputs": list(outputs), **monitor}],
    }
    config = config_from(keys, folder)
    return closing(open_outputs(config.monitors[0], config.kafka))
