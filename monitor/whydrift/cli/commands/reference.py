"""`whydrift reference`: a running daemon's idea of normal, through its admin API."""

import json
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from whydrift.cli.options import Config, Format, Name, Output, Url, connect
from whydrift.errors import UsageError

Seen = Annotated[
    str | None,
    typer.Option("--reference", metavar="ID", help="Refuse, unless this reference is in use."),
]

commands = typer.Typer(no_args_is_help=True, help="Show or change a running daemon's reference.")


@commands.command()
def show(
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
    output_format: Output = Format.text,
) -> None:
    """Print the learned invariants, and each attribute's role."""
    client, name = connect(config, url, monitor)
    reference = client.describe(name)
    if output_format is Format.json:
        print(json.dumps(reference))
    else:
        _print_reference(name, reference)


@commands.command()
def accept(seen: Seen = None, monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """Learn everything anew from the current data. Open incidents close. `rollback` undoes it."""
    client, name = connect(config, url, monitor)
    _print_change(name, client.act(name, "accept", seen=seen))


@commands.command()
def rollback(
    seen: Seen = None, monitor: Name = None, config: Config = None, url: Url = None
) -> None:
    """Go back to the previous reference."""
    client, name = connect(config, url, monitor)
    _print_change(name, client.act(name, "rollback", seen=seen))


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
    client, name = connect(config, url, monitor)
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
    client, name = connect(config, url, monitor)
    _print_change(name, client.act(name, "import", exported))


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
