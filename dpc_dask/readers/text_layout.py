"""Finds the table of numbers in the head of a text file: its separator, header and kinds of column."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dpc_dask.errors import InputError
from dpc_dask.readers.fields import Field, Kind

BLANKS = " "  # as a separator, any run of spaces and tabs
MISSING = (
    "",
    "NA",
    "na",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NAN",
    "-nan",
    "NULL",
    "null",
    "None",
    "?",
)
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")

_SEPARATORS = ("\t", ";", "|", ",", BLANKS)  # on a tie the earlier wins
_NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
# Such as $5, 1,234.5 or 12 km: meant as a number, so it must be refused rather than passed over as text.
_NEAR_NUMBER = re.compile(r"[^\w#]{0,3}[0-9][0-9.,'\s]*(e[-+]?[0-9]+)?\W{0,2}[^\W\d]{0,3}\W?", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # 0-based, where the row starts
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # 0-based, of the first row of data
    fields: tuple[Field, ...]
    rows: Sequence[Row]  # the data in the head


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows of `text` that hold anything."""
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if "".join(cells).strip():
            yield Row(line, [cell.strip() for cell in cells])
        line = reader.line_num


def is_number(cell: str, decimal: str | None = None) -> bool:
    wrong_mark = {".": ",", ",": "."}[decimal] in cell if decimal else False
    return not wrong_mark and bool(_NUMBER.fullmatch(cell))


@functools.lru_cache(1)  # a run opens its input again, to see whether it has changed
def find_layout(head: str, place: str) -> Layout:
    sample = "".join(io.StringIO(head, newline=None).readlines()[:300])
    separator = max(_SEPARATORS, key=lambda candidate: _numeric_characters(sample, candidate))
    rows = list(split_rows(head, separator))
    width = _usual_width(rows)
    body = [row.cells for row in rows if len(row.cells) == width]
    numeric = [place for place, cells in enumerate(zip(*body, strict=True)) if _mostly_numbers(cells)]
    if not numeric:
        raise InputError(
            f"{place} has no column of numbers. Save one point a line, with its coordinates separated by "
            "commas, semicolons, tabs or blanks."
        )
    start = _first_data_row(rows, width, numeric)
    if _numbers_its_columns(rows[start:], numeric, place):
        start += 1
    data = rows[start:]
    columns = list(zip(*(row.cells for row in data if len(row.cells) == width), strict=True))
    names = _header(rows[:start], columns, separator, place)
    fields = tuple(_field(name, cells, width) for name, cells in zip(names, columns, strict=True))
    decimal = _decimal_mark([cell for place in numeric for cell in columns[place]], separator, place)
    return Layout(separator, decimal, data[0].line, fields, data)


def _usual_width(rows: Sequence[Row]) -> int:
    with_numbers = [row for row in rows if any(map(_NEAR_NUMBER.fullmatch, row.cells))] or rows
    return max(
        Counter(len(row.cells) for row in with_numbers).items(), key=lambda pair: pair[::-1], default=(0,)
    )[0]


def _numeric_characters(sample: str, separator: str) -> int:
    """The right separator is the one that leaves most of the text as numbers, in rows of one width."""
    try:
        rows = list(split_rows(sample, separator))
    except csv.Error:  # a line too long for one cell
        return -1
    width = _usual_width(rows)
    cells = [cell for row in rows if len(row.cells) == width for cell in row.cells]
    return sum(len(cell) for cell in cells if is_number(cell, "." if width == 1 else None))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    numbers = sum(is_number(cell) or bool(_NEAR_NUMBER.fullmatch(cell)) for cell in present)
    return numbers > 0 and 2 * numbers >= len(present) - 1  # one of them may be the header


def _first_data_row(rows: Sequence[Row], width: int, numeric: Sequence[int]) -> int:
    def numeric_cells(row: Row) -> list[str]:
        is_comment = row.cells[0].startswith("#") and 0 in numeric and row.cells[0] not in MISSING
        return [] if is_comment else [row.cells[i] for i in numeric if i < len(row.cells)]

    def is_faulty_data(place: int) -> bool:
        cells = numeric_cells(rows[place])
        if len(rows[place].cells) == width and cells and all(cell in MISSING for cell in cells):
            return any(cells) or _has_header(rows[:place], width)  # else a title, padded with empty cells
        return any(map(_NEAR_NUMBER.fullmatch, cells))

    counts = [sum(map(is_number, numeric_cells(row))) if len(row.cells) == width else -1 for row in rows]
    enough = min(max(counts), 0.75 * len(numeric))
    start = next(place for place, count in enumerate(counts) if count >= enough)
    # Faulty rows just above the first sound one must not pass for a title.
    while start and is_faulty_data(start - 1):
        start -= 1
    return start


def _has_header(above: Sequence[Row], width: int) -> bool:
    return any(len(row.cells) == width and all(row.cells[1:]) for row in above)


def _numbers_its_columns(rows: Sequence[Row], numeric: Sequence[int], place: str) -> bool:
    """Whether the first row is a header such as 0,1,2, which pandas writes for unnamed columns."""
    first, *rest = rows
    named = [i for i in numeric if i < len(first.cells) and first.cells[i]]
    if len(named) < 2 or not rest or not all(INTEGER.fullmatch(first.cells[i]) for i in named):
        return False
    if len({int(first.cells[i]) - i for i in named}) > 1:
        return False
    if first.cells[:2] == ["", "0"] and rest[0].cells[0]:
        return True
    if any(INTEGER.fullmatch(row.cells[i]) for row in rest for i in named if i < len(row.cells)):
        return False
    if len(rest) < 10:
        raise InputError(
            f"{place}, line {first.line + 1}: this may be a point or the numbers of the columns. "
            "Write it with decimals if it is a point, or replace it with names."
        )
    return True


def _header(above: Sequence[Row], columns: Sequence[Sequence[str]], separator: str, place: str) -> list[str]:
    """The columns' names; without a header, their positions."""
    width = len(columns)
    names = _as_names(above[-1].cells, columns) if above else None
    if names is None:
        if above and len(above[-1].cells) == 1 and width == 2 and separator == ",":
            _refuse_one_or_two_columns(above[-1], columns, place)
        return [str(position) for position in range(width)]
    if len(above) > 1 and above[-2].line + 1 == above[-1].line and separator != BLANKS:
        earlier = above[-2].cells
        if len(earlier) == width and all(earlier) and not earlier[0].startswith("#") and width > 1:
            raise InputError(
                f"{place}: lines {above[-2].line + 1} and {above[-1].line + 1} both hold text in every "
                "column. Keep one of them as the header, and remove the other."
            )
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{place}, line {above[-1].line + 1}: {count} columns are named {name!r}. Rename them."
        )
    return names


def _as_names(cells: Sequence[str], columns: Sequence[Sequence[str]]) -> list[str] | None:
    names, width = list(cells), len(columns)
    if (names[0].startswith("#") and names[0] != "#") or (names[0] == "#" and len(names) > width):
        names = [*filter(None, [names[0].lstrip("# ")]), *names[1:]]  # as numpy.savetxt writes it
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and not any(columns[-1]):  # a separator ends each row of data
        names.append("")
    elif len(names) == width - 1 > 1 and len(set(columns[0])) == len(columns[0]) and _labels_rows(columns[0]):
        names.insert(0, "")  # R leaves the column of row names out of the header
    used = [name for name, column in zip(names, columns, strict=False) if any(column)]
    # A spreadsheet pads a title with empty cells.
    return names if len(names) == width and (any(used[1:]) or len(used) == 1) else None


def _labels_rows(cells: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells)) or not _mostly_numbers(cells)


def _refuse_one_or_two_columns(title: Row, columns: Sequence[Sequence[str]], place: str) -> None:
    if all(cell.isdecimal() for cell in columns[1]) and " " not in title.cells[0]:
        raise InputError(
            f"{place}: {columns[0][0]},{columns[1][0]} under {title.cells[0]!r} may be one number or two. "
            "Use decimal points, or name both columns in the header."
        )


def _field(name: str, cells: Sequence[str], width: int) -> Field:
    present = [cell for cell in cells if cell not in MISSING]
    if not present:  # numbers may follow further down, so a named column is not dropped unasked
        named = not re.fullmatch(r"(Unnamed: )?\d+", name) or any(cells)
        return Field(name, "float" if named else "other", is_index=bool(named))
    if not _mostly_numbers(["header", *present]):
        return Field(name, "text")
    kind: Kind = "integer" if all(map(INTEGER.fullmatch, present)) else "float"
    padded = all(map(str.isdecimal, present)) and kind == "float"  # such as 007
    counts = (
        kind == "integer"
        and len(present) >= 10
        and len({int(cell) - i for i, cell in enumerate(present)}) == 1
    )
    # Without a header, a first column that counts upwards is all that gives row numbers away.
    return Field(name, kind, is_index=padded or (counts and width > 1 and name == "0"))


def _decimal_mark(cells: Sequence[str], separator: str, place: str) -> str:
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if len(with_comma) <= sum("." in cell and is_number(cell) for cell in cells):
        return "."
    if separator != ";" and all(re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", cell) for cell in with_comma):
        raise InputError(
            f"{place}: the comma in {with_comma[0]} may mark decimals or thousands. "
            "Save the file with decimal points and without thousands separators."
        )
    return ","
