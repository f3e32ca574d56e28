"""The JSON API of a daemon's monitors."""

import json
import re

import pytest

from tests.web.fixtures import WARMUP, FedMonitors, break_parcels, parcels, serving
from whydrift.settings.monitor import AttributeSettings
from whydrift.web.report import Report

NAMES = ("price", "weight", "depot", "volume")
VIEWS = ("tuples?k=100", "exemplars?", "reference?", *(f"attribute?name={n}" for n in NAMES))
SIDES = ("reference", "current", "reference_only", "current_only")
PRICE = re.compile(r"(?<![\d.])7,?[01]\d\d\.\d")


@pytest.fixture(scope="module")
def site():
    fed = FedMonitors(
        plain={},
        idle={},
        secret={"attributes": {"sensitive": ["price"]}},
        averaged={"exemplars": {"mode": "prototypes"}},
    )
    with serving(fed) as site:
        for name in ("plain", "secret", "averaged"):
            break_parcels(fed, name)
        site.fed = fed
        yield site


def everything(site, name):
    """All that the API says of a monitor, now and in each incident."""
    outline = site.get(f"monitors/{name}")
    scopes = ["", *(f"&incident={incident['id']}" for incident in outline["incidents"])]
    paths = ["incidents", *(f"incidents/{incident['id']}" for incident in outline["incidents"])]
    incidents = [site.get(f"monitors/{name}/{path}") for path in paths]
    views = [site.get(f"monitors/{name}/{view}{scope}") for view in VIEWS for scope in scopes]
    return json.dumps([outline, *incidents, *views], ensure_ascii=False)


def test_the_outline_says_what_changed_since_when_and_by_how_much(site):
    monitor = site.get("monitors/plain")
    incident = monitor["incident"]
    assert monitor["phase"] == "drifting"
    assert monitor["incidents"] == [incident]
    assert incident["responsibility"][0]["attribute"] == "price"
    assert incident["onset"]["tuples_seen"] == pytest.approx(WARMUP + 1500, abs=100)
    assert incident["example"]["observed"] - incident["example"]["expected"] > 35
    assert incident["appeared"]["current_share"] > incident["appeared"]["reference_share"]
    verdicts = [point["drift"] for point in monitor["timeline"]]
    assert verdicts == sorted(verdicts) and not verdicts[0] and verdicts[-1]


def test_the_top_tuples_are_the_worst_first(site):
    answer = site.get("monitors/plain/tuples?k=40")
    violations = [event["violation"] for event in answer["tuples"]]
    assert len(violations) == 40 and violations == sorted(violations, reverse=True)
    assert answer["columns"][0] == "price" and set(answer["columns"]) == set(NAMES)


def test_the_broken_relation_shows_in_the_scatter_plot(site):
    answer = site.get("monitors/plain/attribute?against=weight")
    assert answer["name"] == "price"
    for side, constant in (("reference", 7000), ("current", 7040)):
        points = zip(answer["relation"][side]["x"], answer["relation"][side]["y"], strict=True)
        assert all(abs(y - 3 * x - constant) < 6 for x, y in points)
        shown = sum(answer["distribution"][side])
        assert shown + answer["distribution"]["beyond"][side] == pytest.approx(1)


def test_the_map_parts_the_windows_and_puts_each_exemplar_on_its_own_side(site):
    answer = site.get("monitors/plain/exemplars")
    centre = {key: sum(v["x"]) / len(v["x"]) for key, v in answer["map"].items() if key in SIDES}
    toward = centre["current"] - centre["reference"]
    assert (centre["current_only"] - centre["reference_only"]) * toward > toward**2 / 2
    assert "price" in answer["map"]["axes"][0]
    assert len(answer["map"]["current_only"]["x"]) == len(answer["exemplars"]["current_only"])


def test_a_sensitive_attribute_is_blamed_and_none_of_its_values_is_shown(site, tmp_path):
    assert PRICE.search(everything(site, "plain"))
    said = everything(site, "secret")
    assert not PRICE.search(said) and "price ≈" not in said and "·price" not in said
    assert site.get("monitors/secret/tuples")["columns"][0] == "price"
    assert "price" not in site.get("monitors/secret/attribute?name=weight")["relation"]["choices"]
    assert site.ask("GET", "monitors/secret/attribute?name=weight&against=price").status == 422
    assert not any("price" in axis for axis in site.get("monitors/secret/exemplars")["map"]["axes"])

    Report("secret", site.fed.monitors["secret"].status).write(tmp_path / "report.html")
    answers = re.search(r'id="answers">(.*)</script>', (tmp_path / "report.html").read_text())[1]
    assert "weight" in answers and not PRICE.search(answers)


def test_with_prototypes_no_real_value_is_shown(site):
    real = {row["price"] for row in parcels(0, WARMUP + 1500) + parcels(1, 2500, broken=True)}

    def real_values(name):
        return len(real & set(map(float, re.findall(r"7[01]\d\d\.\d{3,}", everything(site, name)))))

    # An average may fall on a real value by chance.
    assert real_values("plain") > 500 and real_values("averaged") < 3
    assert all("observed" not in str(t) for t in site.get("monitors/averaged/tuples")["tuples"])
    cloud = site.get("monitors/averaged/exemplars")["map"]["current"]["x"]
    assert 0 < len(cloud) <= 500 / 20


@pytest.mark.parametrize("name", ["secret", "averaged"])
def test_an_export_does_not_give_away_what_is_hidden_unless_it_is_allowed(site, name):
    refused = site.ask("GET", f"monitors/{name}/reference/export")
    assert refused.status == 403 and "ui.export_sensitive" in refused.json()["error"]
    with serving(site.fed, export_sensitive=True) as allowed:
        assert allowed.ask("GET", f"monitors/{name}/reference/export").status == 200


def test_values_that_a_reload_makes_sensitive_leave_the_history_too():
    fed = FedMonitors(parcels={})
    with serving(fed) as site:
        break_parcels(fed, "parcels")
        assert PRICE.search(everything(site, "parcels"))
        monitor = fed.monitors["parcels"]
        hiding = {"attributes": AttributeSettings(sensitive=("price",))}
        monitor.reconfigure(monitor.settings.model_copy(update=hiding))
        fed.publish("parcels", [])
        assert not PRICE.search(everything(site, "parcels"))


@pytest.mark.parametrize("action", ["accept", "rollback"])
def test_a_reference_is_changed_only_if_it_is_the_one_that_was_seen(action):
    fed = FedMonitors(parcels={})
    with serving(fed) as site:
        break_parcels(fed, "parcels")
        if action == "rollback":
            site.post("monitors/parcels/reference/accept")
        seen = site.get("monitors/parcels")["reference"]["id"]
        path = f"monitors/parcels/reference/{action}?reference="
        for other in ("other", ""):
            refused = site.ask("POST", path + other)
            assert refused.status == 422 and seen in refused.json()["error"]
        assert site.post(path + seen)["reference"] != seen
        assert site.ask("POST", path + seen).status == 422


def test_a_closed_incident_keeps_its_own_evidence():
    fed = FedMonitors(parcels={})
    with serving(fed) as site:
        break_parcels(fed, "parcels")
        fed.feed("parcels", parcels(2, 4000))
        (incident,) = site.get("monitors/parcels")["incidents"]
        assert incident["closed"]["resolution"] == "recovered"
        then = f"incident={incident['id']}"
        assert len(site.get(f"monitors/parcels/tuples?k=100&{then}")["tuples"]) == 100
        assert len(site.get("monitors/parcels/tuples?k=100")["tuples"]) < 20
        assert site.get(f"monitors/parcels/exemplars?{then}")["exemplars"]["current_only"]
        prices = site.get(f"monitors/parcels/attribute?{then}")["relation"]["current"]["y"]
        assert min(prices) > 7060


def test_after_a_restart_the_open_incident_is_still_shown(site):
    with serving(site.fed) as restarted:
        incident = restarted.get("monitors/plain")["incident"]
        assert incident["id"] == site.get("monitors/plain")["incident"]["id"]
        assert restarted.get(f"monitors/plain/attribute?incident={incident['id']}")["relation"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("monitors/other", 404, "there are plain, idle"),
        ("monitors/idle/reference", 422, "still warming up"),
        ("monitors/plain/tuples?k=0", 400, "from 1 to 100"),
        ("monitors/plain/tuples?k=ten", 400, "from 1 to 100"),
        ("monitors/plain/attribute?name=cost", 422, "no attribute 'cost'"),
        ("monitors/plain/exemplars?incident=old", 422, "not held"),
        ("monitors/plain/reference/accept", 405, "not allowed"),
    ],
)
def test_a_bad_request_gets_its_cause(site, path, status, cause):
    response = site.ask("GET", path)
    assert response.status == status and cause in response.json()["error"]
