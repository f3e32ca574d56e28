"""From a table's cells to columns, with numbers as spreadsheets write them."""

import re
from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from whydrift.data.batch import Column
from whydrift.data.names import doubtful
from whydrift.data.readings import number_in
from whydrift.decode.nested import NestedValues, list_in
from whydrift.decode.settings import CsvSettings
from whydrift.errors import UsageError
from whydrift.privacy.policy import Policy

_MISSING = ("NULL", "null", "NaN", "nan", "#N/A", "\\N", "<NA>", "NaT")
# These may be categories too: NA is Namibia.
_DOUBTFUL = ("NA", "N/A", "n/a")
_MISSING_NUMBER = ("None", "na", "-", "–", "—", ".", "?")
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_MOST_SHARED, _LONGEST_SHARED = 50_000, 100
# As a float, such a code would lose its leading zeros, its plus or its last digits.
_CODE = re.compile(r"\n(?:0\d+|-?\d{16,}(?:\.0)?|\+\d{7,})\n")


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|\d*"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[-+−]?)[$€£¥]?\s?(?P<late_sign>-?)(?=[{decimal}]?\d)"
        rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>\d*))?"
        r"(?:[eE](?P<power>[-+]?\d{1,3}))?(?P<last_sign>-?)\s?(?P<unit>[%$€£¥]?)(?(open)\))"
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def read_number(cell: str, decimal: str) -> float:
    """NaN if the cell is no number under that decimal mark. 12% is 0.12, and (12) is -12."""
    match = _SPELLINGS[decimal].fullmatch(cell) if len(cell) < 100 else None
    if not match:
        return nan if "." in cell else number_in(cell)
    negative = any(match.group("open", "late_sign", "last_sign")) or match["sign"] in ("-", "−")
    whole = re.sub(r"\D", "", match["whole"])
    power = int(match["power"] or 0) - 2 * (match["unit"] == "%")
    return float(f"{'-' * bool(negative)}{whole}.{match['fraction'] or 0}e{power}")


def could_be_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell[:100]) for pattern in _SPELLINGS.values())


class Cells:
    """Reads one file's columns, batch after batch, keeping each one's decimal mark."""

    def __init__(
        self, file: str, settings: CsvSettings, delimiter: str, verbatim: set[str], policy: Policy
    ) -> None:
        """`verbatim` columns are declared to hold labels, in which 1.50 is not 1.5."""
        self._file, self._policy = file, policy
        self._settings = settings
        self._delimiter = delimiter
        self._verbatim = verbatim
        usual = settings.missing is None
        self._missing = {"", *(settings.missing or ()), *(_MISSING + _DOUBTFUL) * usual}
        self._no_number = dict.fromkeys((*self._missing, *_MISSING_NUMBER * usual), "nan")
        self._numeric: set[str] = set()
        self._decimals: dict[str, str] = {}
        self._doubtful = set(_DOUBTFUL * usual)
        self._shared: dict[str, str] = {}

    def columns(
        self, table: Mapping[str, Sequence[str]], nested: NestedValues, start: int
    ) -> dict[str, Column]:
        """start: the number of the table's first row in the file."""
        for name, cells in table.items():
            if name not in self._decimals and name not in self._verbatim:
                self._study(name, cells)
        columns = {}
        for name, cells in table.items():
            if name in self._numeric:
                columns[name] = self._numbers(name, cells)
            else:
                columns |= self._texts(name, cells, nested, start)
        return columns

    def _study(self, name: str, cells: Sequence[str]) -> None:
        if name not in self._numeric:
            some = self._values(cells[:: len(cells) // 200 + 1]) or self._values(cells)
            if not some or sum(map(could_be_number, some)) < len(some) / 2:
                return
            self._numeric.add(name)
        if "." in (text := "".join(cells)) or "," in text:
            marked = [cell.strip() for cell in set(cells) if "." in cell or "," in cell]
            dots, commas = (sum(map(bool, map(p.fullmatch, marked))) for p in _SPELLINGS.values())
            if dots != commas:
                self._decimals[name] = "." if dots > commas else ","

    def _values(self, cells: Sequence[str]) -> set[str]:
        return set(map(str.strip, cells)) - self._no_number.keys()

    def _decimal(self, name: str, cells: Sequence[str], text: str) -> str:
        if known := self._settings.decimal or self._decimals.get(name):
            return known
        if "," not in text and ("." not in text or self._delimiter != ";"):
            return "."
        if len(others := set(self._decimals.values())) == 1:
            return others.pop()
        if any(could_be_number(c.strip()) and ("," in c or "." in c) for c in set(cells)):
            raise UsageError(
                f"{self._file}: in column {self._policy.name(name)!r}, a number such as 1,234 or "
                "1.234 could have a decimal mark or a thousands separator; "
                "set csv.decimal to '.' or ','"
            )
        return "."

    def _numbers(self, name: str, cells: Sequence[str]) -> Column:
        text = "\n".join(("", *cells, ""))
        decimal = self._decimal(name, cells, text)
        if "_" not in text and not _CODE.search(text) and (decimal == "." or "." not in text):
            pointed = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
            try:
                filled = map(self._no_number.get, cells, pointed)
                return Column(np.fromiter(map(float, filled), float, len(cells)))
            except ValueError:
                pass
        numbers, texts = {}, {}
        for cell in set(cells):
            if (bare := cell.strip()) not in self._no_number:
                if _CODE.match(f"\n{bare}\n"):
                    texts[cell] = bare.removesuffix(".0")
                elif np.isnan(number := read_number(bare, decimal)):
                    texts[cell] = _TRUTHS.get(bare, bare)
                else:
                    numbers[cell] = number
        return Column(
            np.fromiter(map(numbers.get, cells), float, len(cells)),
            np.fromiter(map(texts.get, cells), object, len(cells)) if texts else None,
        )

    def _texts(
        self, name: str, cells: Sequence[str], nested: NestedValues, start: int
    ) -> dict[str, Column]:
        distinct = set(cells)
        stripped = list(map(str.strip, distinct))
        if len(distinct) < len(cells) / 2 and max(map(len, stripped)) <= _LONGEST_SHARED:
            # Equal texts become one object from batch to batch, which is looked up faster.
            self._shared = self._shared if len(self._shared) < _MOST_SHARED else {}
            stripped = list(map(self._shared.setdefault, stripped, stripped))
        bare = dict(zip(distinct, stripped, strict=True))
        missing = self._missing
        if name in self._verbatim and self._settings.missing is None:
            missing = missing.difference(_DOUBTFUL)
        texts = {cell: _TRUTHS.get(t, t) for cell, t in bare.items() if t not in missing}
        if name in self._verbatim:
            # pandas writes whole codes so when some are missing.
            texts = {cell: re.sub(r"^(-?\d+)\.0$", r"\1", text) for cell, text in texts.items()}
        if lists := {cell: list_in(text) for cell, text in texts.items() if text[0] == "["}:
            columns = nested.columns(name, list(map((texts | lists).get, cells)), start)
        else:
            columns = {name: _column(texts, cells)}
        doubts = {cell: text for cell, text in bare.items() if text in self._doubtful}
        if doubts and name not in self._verbatim:
            columns[doubtful(name)] = _column(doubts, cells)
        return columns


def _column(texts: dict[str, str], cells: Sequence[str]) -> Column:
    if not texts:
        return Column()
    return Column(texts=np.fromiter(map(texts.get, cells), object, len(cells)))
