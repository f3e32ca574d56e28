"""`whydrift reference`: a running daemon's idea of normal, through its admin API."""

import json
import os
from enum import StrEnum
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whydrift.errors import UsageError

if TYPE_CHECKING:
    from whydrift.web.client import AdminClient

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

commands = typer.Typer(no_args_is_help=True, help="Show or change a running daemon's reference.")


class Format(StrEnum):
    text = "text"
    json = "json"


@commands.command()
def show(
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
    output_format: Annotated[Format, typer.Option("--format")] = Format.text,
) -> None:
    """Print the learned invariants, and each attribute's role."""
    client, name = _connect(config, url, monitor)
    reference = client.describe(name)
    if output_format is Format.json:
        print(json.dumps(reference))
    else:
        _print_reference(name, reference)


@commands.command()
def accept(monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """Make the current data the new normal. An open incident closes. `rollback` undoes it."""
    client, name = _connect(config, url, monitor)
    _print_change(name, client.act(name, "accept"))


@commands.command()
def rollback(monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """Go back to the previous reference."""
    client, name = _connect(config, url, monitor)
    _print_change(name, client.act(name, "rollback"))


@commands.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new file. It will hold a sample of real rows.")],
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
) -> None:
    """Save the reference, for another deployment to import."""
    from whydrift.web.private import write_private

    if file.exists():
        raise UsageError(f"{file} exists; give another name, or remove it")
    client, name = _connect(config, url, monitor)
    write_private(file, client.export(name))
    print(f"Wrote the reference of {name} to {file}. It holds a sample of real rows.")


@commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="What `reference export` wrote.")],
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
) -> None:
    """Use an exported reference. `rollback` undoes it."""
    try:
        exported = file.read_bytes()
    except OSError as error:
        raise UsageError(f"can't read {file}: {error.strerror}") from error
    client, name = _connect(config, url, monitor)
    _print_change(name, client.act(name, "import", exported))


def _connect(
    config: Path | None, url: str | None, monitor: str | None
) -> tuple["AdminClient", str]:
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


def _heading(name: str, key: str, reference: Any) -> list[str]:
    kind = "provisional reference" if reference["provisional"] else "reference"
    first = f"{name} uses {kind} {key}, learned from {reference['size']:,} tuples."
    return [first, *(f"Note: {notice}" for notice in reference["notices"])]


def _print_change(name: str, event: Any) -> None:
    _print(_heading(name, event["reference"], event))


def _print_reference(name: str, reference: Any) -> None:
    lines = [*_heading(name, reference["id"], reference), "", "Attributes"]
    width = min(max(len(entry["attribute"]) for entry in reference["attributes"]), 40)
    for entry in reference["attributes"]:
        lines.append(f"  {entry['attribute']:{width}}  {entry['role']:11}  {entry['reason']}")
    for when, group in groupby(reference["invariants"], itemgetter("when")):
        invariants = list(group)
        lines += ["", f"Invariants: {when} ({invariants[0]['weight']:.0%} of tuples)"]
        lines += [f"  {invariant['formula']}" for invariant in invariants]
    _print(lines)


def _print(lines: list[str]) -> None:
    from whydrift.terminal.text import printable

    print("\n".join(map(printable, lines)))


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="reference")
