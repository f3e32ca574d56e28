"""Who may ask the page for what: Host, Origin and token checks, and the browser's own limits."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Flask, Response, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, MisdirectedRequest, Unauthorized

from whydrift.settings.addresses import is_loopback
from whydrift.settings.ui import UiSettings
from whydrift.web.assets import POLICY

_HEADERS = {
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; connect-src 'self'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Whydrift-Api": "1",
    "X-Content-Type-Options": "nosniff",
}
# The page's own code, which holds no data, and which must load before it can ask for the token.
_PUBLIC = {"page", "static", "plotly"}


def protect(app: Flask, settings: UiSettings) -> None:
    proxied = {_host_name(f"//{host.split('://')[-1]}") for host in settings.hosts} - {""}

    @app.before_request
    def admit() -> None:
        _check_host(settings, proxied)
        if request.endpoint not in _PUBLIC:
            _check_site(proxied)
            _check_token(settings)

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint not in _PUBLIC:
            response.headers["Cache-Control"] = "no-store"
        return response


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _check_host(settings: UiSettings, proxied: set[str]) -> None:
    """Another site can point its own name at this machine, and would then count as our origin."""
    host = _host_name(f"//{request.headers.get('Host', '')}")
    known = host in proxied or host == settings.address[0].lower() or _is_address(host)
    if not (is_loopback(host) or (settings.token is not None and known)):
        raise MisdirectedRequest("the page does not answer to this host name; add it to ui.hosts")


def _check_site(proxied: set[str]) -> None:
    origin = request.headers.get("Origin")
    own = {f"{scheme}://{request.headers.get('Host')}" for scheme in ("http", "https")}
    foreign = origin is not None and origin not in own and _host_name(origin) not in proxied
    if foreign or request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise Forbidden("requests from other sites are refused")
    # No form can send this header, and no script of another site may without our consent.
    if request.method not in ("GET", "HEAD") and "X-Requested-With" not in request.headers:
        raise Forbidden("a request that changes something needs the header X-Requested-With")


def _check_token(settings: UiSettings) -> None:
    if settings.token is None:
        return
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode(), settings.token.get_secret_value().encode())
    if scheme.lower() != "bearer" or not matches:
        raise Unauthorized(
            "the token is missing or wrong; send ui.token as `Authorization: Bearer ...`",
            www_authenticate=WWWAuthenticate("bearer"),
        )
