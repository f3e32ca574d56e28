"""Gives a batch the columns that a schema expects, spelt as its reference spelt them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whydrift.data.batch import Batch, Column, ItemColumn
from whydrift.data.flags import respelt, spelling_of
from whydrift.data.gaps import gap_columns
from whydrift.data.names import doubtful, gap_ends, is_doubtful
from whydrift.data.schema import Schema

# A table that was flattened from Avro's JSON has `price.double` where a message has `price`.
_BRANCHES = {"double", "float", "int", "long", "string", "boolean"}


@dataclass(frozen=True)
class Preparer:
    """Preparing a batch twice changes nothing more."""

    schema: Schema

    @cached_property
    def _flags(self) -> dict[str, tuple[str, str] | None]:
        words = {name: spelling_of(labels) for name, labels in self.schema.vocabularies.items()}
        return dict.fromkeys(self.schema.flags) | {n: pair for n, pair in words.items() if pair}

    @cached_property
    def _branches(self) -> dict[str, str]:
        stems = {stem: n for n in self.schema.roles if (stem := without_branch(n)) != n}
        return {stem: name for stem, name in stems.items() if not _is_monitored(self.schema, stem)}

    @cached_property
    def _gaps(self) -> list[str]:
        roles = self.schema.roles
        return [n for n in self.schema.numeric if gap_ends(n) and roles.keys() >= {*gap_ends(n)}]

    def __call__(self, batch: Batch) -> Batch:
        size, columns = len(batch), dict(batch.columns)
        for stem in self._branches.keys() & columns.keys():
            if self._branches[stem] not in columns:
                columns[self._branches[stem]] = columns.pop(stem)
        if any(map(is_doubtful, columns)):
            for name, labels in self.schema.vocabularies.items():
                if (cells := columns.get(doubtful(name))) is not None:
                    columns[name] = with_doubtful(columns.get(name, Column()), cells, labels)
        for name, blanks in self.schema.blanks.items():
            if (column := columns.get(name)) and column.texts is not None:
                blank = np.fromiter(map(blanks.__contains__, column.texts.tolist()), bool, size)
                columns[name] = replace(column, texts=np.where(blank, np.array(None), column.texts))
        for name in self._flags.keys() & columns.keys():
            column, words = columns[name], self._flags[name]
            if isinstance(column, ItemColumn):
                items = respelt(column.items, int(column.counts.sum()), words)
                columns[name] = ItemColumn.of(items, column.counts)
            else:
                columns[name] = respelt(column, size, words)
        batch = replace(batch, columns=columns)
        gaps = gap_columns(batch, self._gaps)
        return replace(batch, columns=columns | gaps) if gaps else batch


def without_branch(name: str) -> str:
    stem, _, last = name.rpartition(".")
    return stem if stem and last in _BRANCHES else name


def _is_monitored(schema: Schema, name: str) -> bool:
    return name in schema.roles and schema.roles[name].kind != "ignored"


def with_doubtful(column: Column, cells: Column, values: list[str]) -> Column:
    """With those of its cells such as NA that are known to be values."""
    if cells.texts is None or not (known := {*values} & {*cells.texts.tolist()}):
        return column
    own = np.fromiter(map(known.__contains__, cells.texts.tolist()), bool)
    return replace(column, texts=np.where(own, cells.texts, np.asarray(column.texts)))
