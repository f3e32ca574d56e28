"""Runs the `whydrift` program."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from unittest import mock

import pytest

from whydrift.cli.app import main


def run(*arguments):
    """The whole program, in this process, which spares a start-up for each command."""
    argv = ["whydrift", *map(str, arguments)]
    with (
        mock.patch("sys.argv", argv),
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code, out.getvalue(), err.getvalue()


def succeeded(*arguments):
    status, out, err = run(*arguments)
    assert (status, err) == (0, "")
    return out


def refused(expected, *arguments):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (expected, "", 1), err
    return err
