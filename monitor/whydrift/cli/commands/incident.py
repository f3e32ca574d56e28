"""`whydrift incident`: a running daemon's incidents and the answers to them, through its API."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from whydrift.cli.options import Config, Format, Name, Output, Url, connect

if TYPE_CHECKING:
    from whydrift.web.client import AdminClient

Id = Annotated[str, typer.Argument(metavar="ID", help="As `whydrift incident list` gives it.")]

commands = typer.Typer(no_args_is_help=True, help="Show or answer a running daemon's incidents.")


@commands.command("list")
def list_(
    monitor: Name = None, config: Config = None, url: Url = None, output: Output = Format.text
) -> None:
    """Print the open incidents, the critical ones first, and then the latest closed ones."""
    from whydrift.terminal.events import stdout_console
    from whydrift.terminal.incidents import print_list

    client, name = connect(config, url, monitor)
    listing = client.incidents(name)
    if output is Format.json:
        print(json.dumps(listing))
    else:
        print_list(stdout_console(), name, listing["incidents"])


@commands.command()
def show(
    incident: Id,
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
    output: Output = Format.text,
) -> None:
    """Print one incident, with its figures and its exemplars."""
    from whydrift.terminal.events import stdout_console
    from whydrift.terminal.incidents import print_one

    client, name = connect(config, url, monitor)
    found = client.incident(name, incident)
    if output is Format.json:
        print(json.dumps(found))
    else:
        print_one(stdout_console(), found)


@commands.command()
def accept(incident: Id, monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """This change is the new normal, for its own attributes only."""
    _answer(*connect(config, url, monitor), incident, "accept")


@commands.command()
def dismiss(incident: Id, monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """That was fine, so don't announce the like again."""
    _answer(*connect(config, url, monitor), incident, "dismiss")


@commands.command()
def snooze(
    incident: Id,
    duration: Annotated[str, typer.Argument(help="Such as 30m, 2h or 7d.")],
    monitor: Name = None,
    config: Config = None,
    url: Url = None,
) -> None:
    """Keep it open, but announce nothing like it for a while."""
    _answer(*connect(config, url, monitor), incident, "snooze", duration)


@commands.command()
def undo(incident: Id, monitor: Name = None, config: Config = None, url: Url = None) -> None:
    """Take back the latest answer to an incident."""
    _answer(*connect(config, url, monitor), incident, "undo")


def _answer(
    client: "AdminClient", monitor: str, incident: str, answer: str, duration: str | None = None
) -> None:
    from whydrift.terminal.text import printable

    print(printable(client.answer(monitor, incident, answer, duration)["message"]))


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="incident")
