"""Parquet files, a few thousand rows at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from gzip import GzipFile
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from whydrift.data.batch import Batch
from whydrift.decode import limits
from whydrift.decode.formats import Unreadable
from whydrift.decode.frames import from_arrow
from whydrift.decode.records import Flattener
from whydrift.decode.settings import SourceSettings
from whydrift.errors import UsageError


def read_parquet(
    source: IO[bytes], file: str, monitor: SourceSettings, progress: Callable[[float], object]
) -> Iterator[Batch]:
    flattener = Flattener(monitor)
    with ExitStack() as stack:
        if isinstance(source, GzipFile):
            # Parquet is read from its end, and gzip can't go there but through all the rest.
            packed, source = source, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(packed, source)
        try:
            table = pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            names = [
                name
                for name in table.schema_arrow.names
                if not flattener.drops(name) and not name.startswith("__index_level_")
            ]
            total, start = table.metadata.num_rows, 0
            if not total:
                return
            group = table.metadata.row_group(0)
            values = sum(group.column(i).num_values for i in range(group.num_columns))
            size = limits.batch_rows(values // max(group.num_rows, 1))
            for rows in table.iter_batches(size, columns=names, use_threads=False):
                yield Batch.of(from_arrow(rows, flattener), len(rows), start)
                start += len(rows)
                progress(start / total)
        except (pa.ArrowException, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"{file} can't be read as Parquet: {cause}") from None
        except Unreadable as why:
            raise UsageError(f"{file} can't be read: {why.detail}") from None
