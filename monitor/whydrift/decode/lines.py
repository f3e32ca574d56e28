"""JSON Lines files, read by the same decoder as a topic."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np

from whydrift.data.batch import Batch
from whydrift.decode import limits
from whydrift.decode.formats import FormatSettings, format_class
from whydrift.decode.messages import Decoder
from whydrift.decode.settings import SourceSettings
from whydrift.errors import UsageError


def read_lines(source: IO[bytes], file: str, monitor: SourceSettings) -> Iterator[Batch]:
    json = format_class("json")(FormatSettings())
    decoder = Decoder(json, monitor)
    groups = _groups(source)
    first = next(groups, None)
    if first is None:
        return
    opening = first[0].removeprefix(b"\xef\xbb\xbf").strip()
    if opening in (b"[", b"{") or opening.startswith(b"[{"):
        mend = "write one object on each line, as `jq -c '.[]'` does"
        raise UsageError(f"{file} is one JSON document, and not JSON Lines; {mend}")
    start = 0
    for lines in chain([first], groups):
        places = Batch.of({}, len(lines), start)
        batch = decoder.decode(lines, places.partition, places.offset, np.full(len(lines), np.nan))
        if not start and any(r.reason == "not_utf8" and r.offset == 0 for r in batch.rejected):
            raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8")
        yield batch
        start += len(lines)


def _groups(source: IO[bytes]) -> Iterator[list[bytes]]:
    """The lines that aren't blank, some thousands or some megabytes at a time."""
    group: list[bytes] = []
    held = 0
    # Two more than the limit, for CRLF.
    while line := source.readline(limits.MAX_BYTES + 2):
        rest = line
        while len(rest) == limits.MAX_BYTES + 2 and not rest.endswith(b"\n"):
            rest = source.readline(limits.MAX_BYTES + 2)
        if not line.isspace():
            group.append(line.rstrip(b"\r\n"))
            held += len(line)
        if len(group) >= limits.batch_rows(1) or held > limits.MAX_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group
