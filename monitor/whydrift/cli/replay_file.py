"""Drives a monitor over a file, with results on stdout and progress on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from whydrift.config.model import MonitorConfig
from whydrift.decode.files import read_batches, read_reference
from whydrift.engine.monitor import Monitor
from whydrift.errors import RunError, UsageError
from whydrift.events import AnyEvent
from whydrift.plugins import load_plugin
from whydrift.settings.monitor import ReferenceSettings
from whydrift.terminal.events import stdout_console
from whydrift.terminal.summary import Summary
from whydrift.terminal.text import shown

Sink = Callable[[list[AnyEvent]], None]


def replay_file(
    stream: Path,
    reference: Path | None,
    settings: MonitorConfig,
    *,
    as_json: bool,
    report: Path | None,
) -> None:
    if reference:
        settings = settings.model_copy(update={"reference": ReferenceSettings(file=reference)})
    file = settings.reference.file
    if report:
        _check_report_path(report, [stream, file])
    summary = Summary()
    sinks: list[Sink] = [_print_json if as_json else summary.add]

    def emit(events: list[AnyEvent]) -> None:
        for sink in sinks:
            sink(events)

    with _progress_bar(stream.name, hidden=as_json and sys.stdout.isatty()) as progress:
        rows = read_reference(file, settings) if file else None
        detector = load_plugin("detector", settings.change_detector)
        monitor = Monitor(settings, detector, reference_rows=rows)
        if report:
            from whydrift.web.report import Report

            page = Report(stream.name, monitor.status)
            sinks.append(page.add)
        # Held until the stream proves readable, so that a wrong file prints only its error.
        events = monitor.start()
        for batch in read_batches(stream, settings, progress):
            emit(events + monitor.process(batch))
            events = []
        emit(events + monitor.end())
    if not as_json:
        with _writing():
            summary.print(stdout_console(), monitor.status())
    if report:
        page.write(report)
        print(f"Wrote {report}", file=sys.stderr)


def _check_report_path(report: Path, inputs: list[Path | None]) -> None:
    """Said before a long replay, and not after it."""
    if report.is_dir() or not report.parent.is_dir():
        raise UsageError(f"--report {report}: give a file's name, in a folder that exists")
    if report.exists() and any(path and path.exists() and report.samefile(path) for path in inputs):
        raise UsageError(f"--report {report} would overwrite an input; give another name")


def _print_json(events: list[AnyEvent]) -> None:
    with _writing():
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(events))
        sys.stdout.buffer.flush()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # `| head` has seen enough: the command line ends quietly.
    except OSError as error:
        raise RunError(f"can't write to stdout: {error.strerror}") from error


@contextmanager
def _progress_bar(name: str, hidden: bool) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not console.is_terminal,
    ) as bar:
        task = bar.add_task(shown(name), total=1.0)
        yield lambda done: bar.update(task, completed=done)
