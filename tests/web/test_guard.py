"""Who is let in."""

import gzip
import http.client
import socket

import pytest
from pydantic import ValidationError

from tests.web.fixtures import TOKEN, FedMonitors, serving
from whydrift.errors import RunError
from whydrift.settings.ui import UiSettings
from whydrift.web.app import create_app
from whydrift.web.server import start

BEARER = {"Authorization": f"Bearer {TOKEN}"}
ROLLBACK = "monitors/parcels/reference/rollback"


@pytest.fixture(scope="module")
def open_site():
    with serving(FedMonitors(parcels={}), max_upload_mb=1) as site:
        yield site


@pytest.fixture(scope="module")
def locked_site():
    with serving(FedMonitors(parcels={}), token=TOKEN, hosts=["Drift.example:443"]) as site:
        yield site


@pytest.mark.parametrize(
    "keys",
    [
        {"listen": "0.0.0.0:8797"},
        {"listen": "[::]:8797"},
        {"listen": "localhost.example:8797"},
        {"hosts": ["drift.example"]},
    ],
)
def test_any_address_but_loopback_needs_a_token(keys):
    with pytest.raises(ValidationError, match=r"needs ui\.token"):
        UiSettings(**keys)
    assert TOKEN not in repr(UiSettings(**keys, token=f"{TOKEN}\n"))


@pytest.mark.parametrize("token", ["", "short", "sixteen or more letters", "ü" * 20])
def test_a_weak_or_unsendable_token_is_refused(token):
    with pytest.raises(ValidationError, match="16 to 512 ASCII"):
        UiSettings(token=token)


def test_every_address_of_the_api_refuses_a_request_without_the_token(locked_site):
    rules = create_app(UiSettings(), FedMonitors()).url_map.iter_rules()
    asked = [rule for rule in rules if rule.rule.startswith("/api/")]
    assert len(asked) > 10
    for rule in asked:
        steps = {"key": "parcels", "incident": "3f9a1c-1", "action": "accept"}
        path = rule.build(steps, append_unknown=False)[1]
        method = "POST" if "POST" in rule.methods else "GET"
        for wrong in (None, "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            response = locked_site.ask(method, path[8:], headers={"Authorization": wrong})
            assert (response.status, list(response.json())) == (401, ["error"]), path
    assert locked_site.ask("GET", f"monitors?token={TOKEN}").status == 401
    assert locked_site.ask("GET", "monitors", headers=BEARER).status == 200


@pytest.mark.parametrize(
    ("host", "without_token", "with_token"),
    [
        ("localhost:1234", 200, 200),
        ("[::1]:1234", 200, 200),
        ("drift.example", 421, 200),
        ("192.0.2.1:8797", 421, 200),
        ("rebound.example", 421, 421),
        ("127.0.0.1.rebound.example", 421, 421),
        ("[", 421, 421),
    ],
)
def test_it_answers_only_to_its_own_names(open_site, locked_site, host, without_token, with_token):
    assert open_site.ask("GET", "monitors", headers={"Host": host}).status == without_token
    assert locked_site.ask("GET", "monitors", headers={"Host": host} | BEARER).status == with_token


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-Requested-With": None},
    ],
)
def test_another_site_can_change_nothing(open_site, headers):
    assert open_site.ask("POST", ROLLBACK, headers=headers).status == 403
    own = open_site.ask("POST", ROLLBACK, headers={"Origin": open_site.url})
    assert own.json() == {"error": "there is no earlier reference to roll back to"}


def test_a_proxy_that_rewrites_the_host_may_pass_its_own_origin(locked_site):
    headers = BEARER | {"Origin": "https://drift.example"}
    assert locked_site.ask("POST", ROLLBACK, headers=headers).status == 422


def test_answers_are_not_cached_framed_or_shared(open_site):
    headers = open_site.ask("GET", "monitors").headers
    assert headers["Cache-Control"] == "no-store"
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "script-src 'self';" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in open_site.ask("OPTIONS", ROLLBACK).headers


def test_a_large_upload_is_refused_before_it_is_sent(open_site):
    connection = http.client.HTTPConnection(open_site.url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/api/v1/studies", headers={"Content-Length": "1000001"})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_small_upload_that_unpacks_to_a_large_one_is_refused(open_site):
    response = open_site.ask("POST", "studies?filename=a.csv.gz", gzip.compress(b"1\n" * 6_000_000))
    assert response.status == 413
    assert response.json() == {"error": "unpacked, this file is over the limit of 10 MB"}


def test_a_taken_port_is_one_line_and_closing_frees_it():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = UiSettings(listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(RunError, match=f"can't listen on {settings.listen}"):
            start(settings, None)
    for _ in range(2):
        page = start(settings, None)
        assert page.url == f"http://{settings.listen}"
        page.close()
