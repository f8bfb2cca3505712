"""CSV and plain text: read in byte ranges where every line is a row, and as one stream elsewhere."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import charset_normalizer

from dpc_dask.errors import InputError
from dpc_dask.readers.batches import check_alike, rows_per_batch, spans
from dpc_dask.readers.fields import MAX_COLUMNS, Choice, Field, Kind, check_width, choose, find
from dpc_dask.readers.files import File, reading
from dpc_dask.readers.source import Batch, Part, Selection, Source
from dpc_dask.readers.text_blocks import Parser, is_integer
from dpc_dask.readers.text_layout import Layout, find_layout, is_number

_HEAD_BYTES = 2**17
_LINE_BYTES = 2**20  # longer than a row of MAX_COLUMNS numbers
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_USUAL_COMPRESSION = 3  # only for the estimate of rows


@dataclass(frozen=True)
class _Table:
    file: File
    encoding: str
    layout: Layout
    rows: int
    exact_rows: bool
    data_offset: int | None  # of the first row, where the file can be cut at any newline byte


def _inspect(file: File) -> _Table:
    with reading(str(file)):
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
            if max(head.count(b"\n"), head.count(b"\r")) < 5:  # a wide table
                head += stream.read(2 * _LINE_BYTES)
            whole = not stream.read(1)
        if not whole:
            end = max(head.rfind(b"\n"), head.rfind(b"\r"), 0) or len(head) - 1
            head = head[: end + end % 2]  # whole lines, and whole UTF-16 units
        decoded = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
        if decoded is None:
            raise InputError(f"{file} is not text. Save it as CSV in UTF-8, or give it its format's suffix.")
        text = str(decoded)
        # Finding the layout of a very wide table takes long, and it would be refused anyway.
        widest = max(map(text.rstrip().rpartition("\n")[2].count, ",;\t"))
        check_width(widest + 1 if widest > 2 * MAX_COLUMNS else 1, str(file))
        layout = find_layout(text, str(file))
    encoding = "utf_8_sig" if decoded.encoding == "utf_8" else decoded.encoding
    preamble = b"".join(head.splitlines(keepends=True)[: layout.first_line])
    data = head[len(preamble) :]
    # A quoted cell may hold a line break, so a file that has quotes, or may get some, is read from its start.
    may_quote = b'"' in data or _has_free_text(layout)
    can_cut = not (file.compression or "16" in encoding or may_quote or re.search(rb"\r[^\n]", data))
    size = file.size * (_USUAL_COMPRESSION if file.compression else 1)
    rows = len(layout.rows) if whole else len(layout.rows) * max(size, len(head)) // len(head)
    return _Table(file, encoding, layout, rows, whole, len(preamble) if can_cut else None)


def _has_free_text(layout: Layout) -> bool:
    """Whether a column holds phrases, or nothing so far, as one for remarks does."""
    columns = zip(*(row.cells for row in layout.rows), strict=False)
    return any(
        not any(cells) or any(re.search(r"[^\W\d] [^\W\d]", cell) for cell in cells) for cells in columns
    )


def _inspect_all(files: Sequence[File]) -> Iterator[_Table]:
    return map(_inspect, [file for file in files if file.size] or files[:1])


def outline(files: Sequence[File]) -> tuple[list[Field], int, bool]:
    """The columns, the row count, and whether that count is exact."""
    fields, rows, exact = zip(
        *((table.layout.fields, table.rows, table.exact_rows) for table in _inspect_all(files)), strict=True
    )
    return list(fields[0]), sum(rows), all(exact)


def _choose(table: _Table, selection: Selection) -> Choice:
    """Gives each chosen column the kind that it is parsed as."""
    fields, place = table.layout.fields, str(table.file)
    # Parsing a text column as numbers names the line at fault, which a refusal here could not.
    keys = [("columns", key) for key in selection.columns or ()] + [("weight", selection.weight)]
    if any(field.kind == "text" for field in fields):
        named = {find(fields, key, setting, place) for setting, key in keys if key is not None}
        fields = tuple(replace(field, kind="float") if field in named else field for field in fields)
    choice = choose(fields, selection, place)
    roles = {}
    for role, field in choice.roles.items():
        position = fields.index(field)
        cells = [row.cells[position] for row in table.layout.rows if position < len(row.cells)]
        roles[role] = replace(field, kind=_role_kind(role, cells))
    return Choice(tuple(replace(field, kind="float") for field in choice.coordinates), roles)


def _role_kind(role: str, cells: Sequence[str]) -> Kind:
    present = [cell for cell in cells if cell not in ("", "NA")]
    if role == "weight":
        return "float"
    if all(map(is_integer, cells if role == "id" else present)):
        return "integer"
    written_as_floats = all(is_number(cell) and not cell.isdecimal() for cell in present)
    whole = written_as_floats and all(float(cell.replace(",", ".")).is_integer() for cell in present)
    return "float" if role == "truth" and whole else "text"


def open_table(files: Sequence[File], selection: Selection, batch_bytes: int) -> Source:
    tables, choices = [], []
    for table in _inspect_all(files):
        choices.append(_choose(table, selection))
        tables.append(replace(table, layout=replace(table.layout, rows=())))  # heads would add up
    text_roles = {role for choice in choices for role, field in choice.roles.items() if field.kind == "text"}
    for choice in choices:
        choice.roles.update({role: replace(choice.roles[role], kind="text") for role in text_roles})
    parts: list[Part] = []
    for table, choice in zip(tables, choices, strict=True):
        check_alike(choices[0], choice, tables[0].file, table.file)
        parts += _parts(table, choice, batch_bytes)
    rows, exact = sum(table.rows for table in tables), all(table.exact_rows for table in tables)
    return Source(choices[0].columns, parts, rows, exact, decode_bytes=5 * batch_bytes)


def _parts(table: _Table, choice: Choice, batch_bytes: int) -> list[Part]:
    file, layout, chosen = table.file, table.layout, set(choice.names)
    positions = {field.name: place for place, field in enumerate(layout.fields) if field.name in chosen}
    batch_rows = rows_per_batch(batch_bytes, len(choice.coordinates))
    parser = Parser(
        str(file), layout.separator, layout.decimal, len(layout.fields), choice, positions, batch_rows
    )
    if table.data_offset is None:
        return [partial(_read_stream, file, table.encoding, layout.first_line, batch_bytes, parser)]
    ranges = spans(table.data_offset, file.size, batch_bytes)
    return [partial(_read_range, file, table.encoding, span, parser) for span in ranges]


def _read_range(file: File, encoding: str, span: slice, parser: Parser) -> Iterator[Batch]:
    """The lines that start within `span`."""
    with reading(str(file)):
        with file.open() as stream:
            start, stop = _line_start(stream, span.start), _line_start(stream, span.stop)
            stream.seek(start)
            block = stream.read(stop - start)
        if not block.isascii():
            block = block.decode(encoding).encode()
        lines_before = partial(_count_lines, file, start)
        yield from parser.batches(block, lines_before)
        if stop == file.size:
            parser.refuse_total(block, lines_before)


def _line_start(stream: IO[bytes], offset: int) -> int:
    """Where the first line at or after `offset` starts."""
    if not offset:
        return 0
    stream.seek(offset - 1)
    return offset - 1 + len(stream.readline())


def _count_lines(file: File, stop: int) -> int:
    with file.open() as stream:
        return sum(stream.read(span.stop - span.start).count(b"\n") for span in spans(0, stop, _LINE_BYTES))


def _read_stream(
    file: File, encoding: str, first_line: int, block_bytes: int, parser: Parser
) -> Iterator[Batch]:
    with reading(str(file)), io.TextIOWrapper(file.open(), encoding) as stream:
        for _ in range(first_line):
            stream.readline()
        lines, last = first_line, ""
        while block := stream.read(block_bytes) + stream.readline():
            block += _rest_of_quote(stream) if block.count('"') % 2 else ""
            yield from parser.batches(block.encode(), partial(int, lines))
            lines, last = lines + block.count("\n"), block
        parser.refuse_total(last.encode(), partial(int, lines - last.count("\n")))


def _rest_of_quote(stream: io.TextIOWrapper) -> str:
    """The lines up to a closing quote. They are limited, because a stray quote never closes."""
    lines, length = [], 0
    while length < _LINE_BYTES and (line := stream.readline()):
        lines.append(line)
        length += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)
