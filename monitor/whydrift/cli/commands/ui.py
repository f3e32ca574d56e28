"""`whydrift ui`: the six steps on one's own files, with no Kafka."""

import contextlib
import os
import re
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from whydrift.errors import UsageError


def ui(
    listen: Annotated[
        str, typer.Option(help="Any address but loopback needs a token in WHYDRIFT_UI_TOKEN.")
    ] = "127.0.0.1:8797",
    max_upload_mb: Annotated[int, typer.Option(help="The largest file that is taken.")] = 100,
) -> None:
    """Serve a page that learns from one file and explains how another differs."""
    from whydrift.config.validation import validated
    from whydrift.settings.ui import UiSettings
    from whydrift.web.server import start

    token = os.environ.get("WHYDRIFT_UI_TOKEN") or None
    given = {"listen": listen, "token": token, "max_upload_mb": max_upload_mb}
    try:
        settings = validated(UiSettings, given, "ui", Path.cwd())
    except UsageError as error:
        # This command has options where the daemon has a config.
        cause = re.sub(r"^ui: (listen|max_upload_mb)", _as_option, str(error))
        raise UsageError(re.sub(r"ui(\.|: )token", "WHYDRIFT_UI_TOKEN", cause)) from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(start(settings, None)) as page, contextlib.suppress(KeyboardInterrupt):
        print(f"Page: {page.url}  (Ctrl-C ends it)", flush=True)
        threading.Event().wait()


def _as_option(key: re.Match[str]) -> str:
    return f"--{key[1].replace('_', '-')}"


def register(app: typer.Typer) -> None:
    app.command()(ui)
