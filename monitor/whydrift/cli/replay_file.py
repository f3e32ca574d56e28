"""Drives a monitor over a file, with results on stdout and progress on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from whydrift.config.model import MonitorConfig
from whydrift.decode.files import read_batches, read_reference
from whydrift.decode.labels import read_labels
from whydrift.engine.monitor import Monitor
from whydrift.errors import RunError, UsageError
from whydrift.events import AnyEvent, Severity
from whydrift.gate.junit import as_junit
from whydrift.gate.run import Gate
from whydrift.gate.verdict import Verdict
from whydrift.plugins import load_plugin
from whydrift.predictions.label_file import LabelFile
from whydrift.privacy.redaction import all_masked
from whydrift.settings.monitor import ReferenceSettings
from whydrift.terminal.events import stdout_console
from whydrift.terminal.summary import Summary
from whydrift.terminal.text import counted, shown

Sink = Callable[[list[AnyEvent]], None]


def replay_file(
    stream: Path,
    reference: Path | None,
    settings: MonitorConfig,
    *,
    as_json: bool,
    report: Path | None,
    labels: Path | None = None,
    fail_on: Severity | None = None,
    junit: Path | None = None,
) -> bool:
    """Returns whether the file passes, as any does without `fail_on`."""
    if reference:
        settings = settings.model_copy(update={"reference": ReferenceSettings(file=reference)})
    file = settings.reference.file
    if report:
        _check_path("--report", report, [stream, file, labels])
    if junit:
        _check_path("--junit", junit, [stream, file, labels])
    if junit and report and junit.resolve() == report.resolve():
        raise UsageError(f"--junit and --report are both {junit}; give each its own file")
    gated = bool(fail_on or junit or (report and file))
    summary = Summary(gated)
    sinks: list[Sink] = [_print_json if as_json else summary.add]

    def emit(events: list[AnyEvent]) -> None:
        for sink in sinks:
            sink(events)

    with _progress_bar(stream.name, hidden=as_json and sys.stdout.isatty()) as progress:
        outcomes = LabelFile(read_labels(labels, settings), settings.model) if labels else None
        rows = read_reference(file, settings) if file else None
        detector = load_plugin("detector", settings.change_detector)
        monitor = Monitor(settings, detector, reference_rows=rows)
        # The summary shows one set of exemplars, and the rest would take most of the time.
        describer = monitor.evaluator.describer
        describer.wanted = "all" if as_json or report else "farthest"
        gate = Gate(monitor, rows) if gated else None
        driven = gate or monitor
        if report:
            from whydrift.web.report import Report

            page = Report(stream.name, monitor.status)
            sinks.append(page.add)
        # Held until the stream proves readable, so that a wrong file prints only its error.
        events = driven.start()
        for batch in read_batches(stream, settings, progress):
            emit(events + driven.process(batch))
            events = []
            if outcomes:
                emit(driven.label(outcomes.of(batch)))
        for more in outcomes.rest() if outcomes else ():
            events += driven.label(more)
        emit(events + driven.end())
        emit(all_masked(describer.farthest(), monitor.status().policy))
    if not as_json:
        with _writing():
            summary.print(stdout_console(), monitor.status())
    verdict = gate.verdict() if gate else None
    if report:
        page.write(report, verdict if file else None)
        print(f"Wrote {report}", file=sys.stderr)
    if verdict is None:
        return True
    if junit:
        junit.write_bytes(as_junit(verdict, stream.name, fail_on or "warning"))
        print(f"Wrote {junit}", file=sys.stderr)
    if fail_on:
        _print_verdict(verdict, fail_on, as_json)
    return not (fail_on and verdict.failures(fail_on))


def _print_verdict(verdict: Verdict, fail_on: Severity, as_json: bool) -> None:
    failures = verdict.failures(fail_on)
    lines = [f"FAILED {cause}" for cause in failures]
    if not failures:
        milder = f", with {counted(len(verdict.causes), 'warning')}" if verdict.causes else ""
        lines = [f"PASSED --fail-on {fail_on}{milder}"]
    if as_json:
        print(*lines, sep="\n", file=sys.stderr)
        return
    with _writing():
        stdout_console().print(Text("\n".join(["", *lines]), "bold"), soft_wrap=True)


def _check_path(option: str, path: Path, inputs: list[Path | None]) -> None:
    """Said before a long replay, and not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"{option} {path}: give a file's name, in a folder that exists")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise UsageError(f"{option} {path} would overwrite an input; give another name")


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
