"""Parses whole lines of a text table. pandas does the work; a slow second look names any faulty line."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.dtypes import StringDType

from dpc_dask.errors import InputError
from dpc_dask.readers.batches import make_batch, spans
from dpc_dask.readers.fields import Choice, Field
from dpc_dask.readers.source import Batch
from dpc_dask.readers.text_layout import BLANKS, INTEGER, MISSING, is_number, split_rows


def is_integer(cell: str) -> bool:
    """Whether int64 holds `cell` and would write it the same way."""
    return bool(INTEGER.fullmatch(cell)) and abs(int(cell)) < 2**63


@dataclass(frozen=True)
class Parser:
    place: str
    separator: str
    decimal: str
    width: int
    choice: Choice
    positions: dict[str, int]  # of the chosen fields
    batch_rows: int

    def batches(self, block: bytes, lines_before: Callable[[], int]) -> Iterator[Batch]:
        """`block` is UTF-8. `lines_before` may be slow, as only an error calls it."""
        try:
            values = self._parse(block, lines_before)
        except InputError:
            raise
        except (ValueError, OverflowError):
            self._check_lines(block, lines_before, self.choice.fields)
            raise
        for span in spans(0, min(map(len, values.values()), default=0), self.batch_rows):
            yield make_batch(self.choice, {name: column[span] for name, column in values.items()})

    def refuse_total(self, last_block: bytes, lines_before: Callable[[], int]) -> None:
        """A spreadsheet's closing row of sums would pass for a point."""
        above, _, line = last_block.rstrip(b" \t\r\n" + self.separator.encode()).rpartition(b"\n")
        cells = next((row.cells for row in split_rows(line.decode(), self.separator)), [])
        if re.fullmatch(r"(grand )?(total|sum)s?:?", next(filter(None, cells), ""), re.IGNORECASE):
            number = lines_before() + last_block.count(b"\n", 0, len(above) + 1) + 1
            raise InputError(
                f"{self.place}, line {number} looks like a row of totals. Remove it or, if it is a point, "
                "move it up."
            )

    def _parse(self, block: bytes, lines_before: Callable[[], int]) -> dict[str, np.ndarray]:
        try:
            frame = self._frame(block)
        except ValueError:
            frame = None
        # pandas keeps a row of bare separators, and pads a short row without a word.
        if frame is None or self._has_gaps(frame):
            self._check_lines(block, lines_before, ())
            blank = rb"[ \t%b]" % re.escape(self.separator.encode())
            block = re.sub(rb'(?m)^(?:%b|"")+\r?$' % blank, b"", block)
            if not block.strip():
                return {}
            frame = self._frame(block)
        names = [field.name for field in self.choice.fields if field.kind == "float"]
        numbers = frame.iloc[:, [self.positions[name] for name in names]].to_numpy(np.float64)
        labels = {
            field.name: self._labels(frame, field) for field in self.choice.fields if field.kind != "float"
        }
        return dict(zip(names, numbers.T, strict=True)) | labels

    def _frame(self, block: bytes) -> Any:
        numbers = [self.positions[field.name] for field in self.choice.fields if field.kind == "float"]
        # Unused columns are read too, to one byte: with `usecols`, pandas would accept overlong rows.
        types: dict[int, Any] = dict.fromkeys(range(self.width), "S1")
        types |= dict.fromkeys(self.positions.values(), object) | dict.fromkeys(numbers, np.float64)
        frame = pd.read_csv(
            io.BytesIO(block),
            sep=r"\s+" if self.separator == BLANKS else self.separator,
            decimal=self.decimal,
            header=None,
            dtype=types,
            skipinitialspace=b" " in block,  # it costs a fifth more
            low_memory=False,
            keep_default_na=False,
            # An id such as NA must stay text; one list for all columns is faster where there are many.
            na_values=dict.fromkeys(numbers, MISSING) if len(numbers) < len(self.positions) else MISSING,
        )
        if frame.shape[1] != self.width:
            raise ValueError(f"a row has {frame.shape[1]} values, not {self.width}")
        return frame

    def _has_gaps(self, frame: Any) -> bool:
        last = frame[self.width - 1].to_numpy()
        if last.dtype == np.float64:
            return bool(np.isnan(last).any())
        return not last.astype(bool).all()

    def _labels(self, frame: Any, field: Field) -> np.ndarray:
        column = frame[self.positions[field.name]].to_numpy()
        text = np.strings.strip(column.astype(StringDType()))
        if field.kind == "text":
            return text
        missing = (text == "") | (text == "NA")
        text[missing] = "0"
        integers = text.astype(np.int64)
        if (integers.astype(StringDType()) != text).any():
            raise ValueError(f"{field.name} holds integers that are not written plainly")
        return np.ma.masked_array(integers, missing)

    def _check_lines(self, block: bytes, lines_before: Callable[[], int], fields: Sequence[Field]) -> None:
        for line, cells in split_rows(block.decode(), self.separator):
            if fault := self._fault(cells, fields):
                raise InputError(f"{self.place}, line {lines_before() + line + 1}{fault}")

    def _fault(self, cells: list[str], fields: Sequence[Field]) -> str | None:
        if len(cells) != self.width:
            return (
                f" has {len(cells)} values, starting with {cells[0][:40]!r}, where other rows have "
                f"{self.width}. Correct or remove it. Write NaN for a missing number, and quote text that "
                "holds the separator."
            )
        for field in fields:
            cell = cells[self.positions[field.name]]
            if field.kind == "float" and cell not in MISSING and not is_number(cell, self.decimal):
                return (
                    f", column {field.name!r}: {cell[:40]!r} is not a number like 1234{self.decimal}5. "
                    "Correct it, or leave the column out with input.columns."
                )
            if field.kind == "integer" and cell not in ("", "NA") and not is_integer(cell):
                return (
                    f", column {field.name!r}: {cell[:40]!r} is text, but the file's first rows hold "
                    "integers there. Move this row to the top, and the whole column is read as text."
                )
        return None
