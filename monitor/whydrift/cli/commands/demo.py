"""`whydrift demo`: the daemon on real flights, with nothing to set up."""

import math
import re
from enum import StrEnum
from typing import Annotated

import typer

from whydrift.errors import RunError, UsageError


class Fault(StrEnum):
    tour = "tour"
    overlap = "overlap"
    both = "both"
    miles = "miles"
    surge = "surge"
    none = "none"


def demo(
    duration: Annotated[
        float | None,
        typer.Option(min=0, max=10**6, metavar="SECONDS", help="Stop after this long."),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, max=20_000, help="Flights a second.")] = 500,
    fault: Annotated[
        Fault,
        typer.Option(
            help="overlap: two faults at once. miles: distance in kilometres. surge: a harmless "
            "change. tour: overlap, then surge. both: miles, then surge."
        ),
    ] = Fault.tour,
    hold: Annotated[bool, typer.Option("--hold", help="Never mend what breaks first.")] = False,
    ui: Annotated[
        str, typer.Option(help="The live page's address, on loopback.")
    ] = "127.0.0.1:8797",
    metrics: Annotated[str, typer.Option(help="The address of /metrics.")] = "127.0.0.1:9797",
) -> None:
    """Watch real flights on an embedded broker, with faults that start and end."""
    from whydrift import logs
    from whydrift.demo.flights import acts
    from whydrift.demo.show import run_demo

    if duration is not None and math.isnan(duration):
        raise UsageError("--duration should be a number of seconds")
    logs.configure(level="error")
    try:
        run_demo(acts(fault, hold), rate, duration, ui, metrics)
    except (UsageError, RunError) as error:
        # The demo has options where the daemon has a config.
        cause = str(error).removeprefix("config: ")
        raise type(error)(re.sub(r"\b(ui|metrics)\.listen", r"--\1", cause)) from error


def register(app: typer.Typer) -> None:
    app.command()(demo)
