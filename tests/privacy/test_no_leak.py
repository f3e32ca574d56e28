"""Marked values are planted in sensitive fields, and then looked for wherever whydrift speaks."""

import json
import random
import re
from contextlib import ExitStack
from unicodedata import normalize

import pytest
import urllib3

from tests.running import read_events, running
from tests.topics import config_for, whydrift

MARK = re.compile(r"zqx|(?<![\d.])86,?4\d\d,?\d\d\d")
SPELLINGS = [
    str.upper,
    str.title,
    lambda n: f" {n.replace('_', ' ')} ",
    lambda n: normalize("NFD", n),
]


def order(draw, broken):
    """Every secret text has `zqx` in it, and every secret number is 864 followed by five digits."""
    size = draw.gauss(50, 10)

    def secret():
        return 86_400_000 + round(draw.gauss(20_000, 3000)) + 60_000 * broken

    tier = f"zqx-{'new' if broken else draw.choice('abc')}"
    return {
        "size": round(size + 80 * (draw.random() < 0.01), 2),
        "volume": round(2 * size + draw.gauss(0, 1), 2),
        "net_weight": secret(),
        "résumé_tier": tier,
        "user": {"home_town": tier, "plan": draw.choice("xy"), "pay": {"salary": secret()}},
        "balances": {f"zqx{draw.randrange(6 if broken else 4)}@example.com": secret()},
        "items": [{"sku": draw.choice("pq"), "card": f"zqx{draw.randrange(3)}"}],
    }


def orders(draw, count, broken=False):
    return [json.dumps(order(draw, broken)).encode() for _ in range(count)]


def sensitive(draw, misspelt=False):
    names = ["net_weight", "résumé_tier", "user.home_town", "balances"]
    names += [
        draw.choice(["user.pay", "user.pay.salary"]),
        draw.choice(["items.card", "items[].card"]),
    ]
    if misspelt:
        place = draw.randrange(len(names))
        names[place] = "x" + names[place]
    return [draw.choice(SPELLINGS)(name) for name in names]


def leaks(text):
    return [text[max(found.start() - 80, 0) : found.end() + 20] for found in MARK.finditer(text)][
        :3
    ]


def api_answers(daemon, name):
    def get(path):
        return urllib3.request(
            "GET", f"{daemon.url}/api/v1/monitors{path}", timeout=60
        ).data.decode()

    answers = [get(""), get(f"/{name}"), get(f"/{name}/reference/export")]
    scopes = ["", *(f"&incident={each['id']}" for each in json.loads(answers[1])["incidents"])]
    for scope in scopes:
        answers += [
            get(f"/{name}/{view}{scope}") for view in ("tuples?k=100", "exemplars?", "reference?")
        ]
        for choice in json.loads(get(f"/{name}/attribute?{scope}")).get("choices", ()):
            answers.append(get(f"/{name}/attribute?name={choice}{scope}"))
    return "\n".join(answers)


def replayed(folder, seed, names, *options):
    draw = random.Random(seed)
    reference = [order(draw, False) for _ in range(1200)]
    # The file spells a name in its own way.
    lines = [json.dumps({"Net Weight": row.pop("net_weight"), **row}) for row in reference]
    (folder / "reference.jsonl").write_text("\n".join(lines))
    (folder / "stream.jsonl").write_bytes(b"\n".join(orders(draw, 600) + orders(draw, 1200, True)))
    keys = {
        "attributes.sensitive": json.dumps(names),
        "attributes.display": "items",
        "window.size": 200,
    }
    keys["method"] = ["local", "extune"][seed % 2]
    sets = [part for key, value in keys.items() for part in ("--set", f"{key}={value}")]
    files = folder / "stream.jsonl", "--reference", folder / "reference.jsonl"
    result = whydrift("replay", *files, *sets, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_marks_are_found_when_nothing_is_sensitive(tmp_path):
    said = replayed(tmp_path, 0, [], "--format", "json")
    assert {found[:2] for found in MARK.findall(said)} == {"zq", "86"}


@pytest.mark.parametrize("seed", range(6))
def test_no_event_summary_or_report_holds_a_mark(tmp_path, seed):
    names = sensitive(random.Random(seed), misspelt=seed >= 4)
    options = ("--format", "json") if seed != 3 else ()
    said = replayed(tmp_path, seed, names, "--report", tmp_path / "report.html", *options)
    report = re.search(r'id="answers">(.*)</script>', (tmp_path / "report.html").read_text())[1]
    assert not leaks(said + report)
    assert "ncident" in said and "balances.*" in said
    assert ("misspelt" in report) == (seed >= 4)
    assert bool(re.search(r'"volume":\d\d', report)) == (seed < 4)


@pytest.mark.parametrize("replicas", [1, 2])
def test_no_metric_log_output_or_api_answer_holds_a_mark_though_a_replica_hides_nothing(
    broker, topic, tmp_path, replicas
):
    draw = random.Random(replicas)
    broker.create_topic(topic, 2)
    output = {"type": "file", "path": "events.jsonl", "rows": True}
    keys = {"reference": {"warmup": 1200}, "window": {"size": 200}, "outputs": [output]}
    with ExitStack() as stack:
        daemons = []
        for place, names in enumerate([sensitive(draw), []][:replicas]):
            attributes = {"sensitive": names, "display": ["items"]}
            config = config_for(broker, topic, attributes=attributes, cluster=replicas > 1, **keys)
            daemons.append(stack.enter_context(running(config, tmp_path / str(place))))
        for daemon in daemons:
            daemon.wait(lambda d=daemon: d.metric("whydrift_assigned_partitions") == 2 / replicas)
            daemon.wait_ready()
        for count, broken in ((2000, False), (1500, True)):
            broker.produce(topic, orders(draw, count, broken), partitions=[0, 1] * count)
        daemon.wait(lambda: any(each.metric("whydrift_drift") for each in daemons))
        daemon.wait(lambda: sum(each.metric("whydrift_tuples_total") for each in daemons) == 3500)
        for daemon in daemons:
            daemon.wait(lambda d=daemon: read_events(d.folder / "events.jsonl", "tuple"))
            said = api_answers(daemon, topic) + daemon.get("/metrics").data.decode()
            assert not leaks(said + daemon.log + (daemon.folder / "events.jsonl").read_text())
