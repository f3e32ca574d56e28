"""Options that several commands share, and the way from them to a running daemon."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from whydrift.web.client import AdminClient


class Format(StrEnum):
    text = "text"
    json = "json"


Output = Annotated[Format, typer.Option("--format", help="Text for people, or the API's JSON.")]
Config = Annotated[
    Path | None, typer.Option(help="The daemon's YAML file, for ui.listen and ui.token.")
]
Url = Annotated[
    str | None,
    typer.Option(
        help="The daemon's page; its token comes from WHYDRIFT_UI_TOKEN.",
        show_default="http://127.0.0.1:8797",
    ),
]
Name = Annotated[str | None, typer.Option(help="Which monitor, if the daemon has several.")]


def connect(config: Path | None, url: str | None, monitor: str | None) -> tuple["AdminClient", str]:
    """A client, and the name of the monitor that is meant."""
    from whydrift.settings.addresses import local_url
    from whydrift.settings.ui import UiSettings
    from whydrift.web.client import AdminClient

    settings = UiSettings()
    if config:
        from whydrift.config.load import load_config

        settings = load_config(config).ui
    token = settings.token.get_secret_value() if settings.token else None
    client = AdminClient(
        url or local_url(*settings.address), token or os.getenv("WHYDRIFT_UI_TOKEN")
    )
    return client, client.monitor(monitor)
