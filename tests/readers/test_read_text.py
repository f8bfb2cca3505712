"""CSV and plain text, as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reader_tools import POINTS, Input, read

from dpc_dask.errors import InputError
from dpc_dask.readers import describe, open_source

CLEAN = "name,x,y\n007,1.5,-2\nZürich,1234.5,0.25\nNA,3,4e2\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
NUMBERS = [[1.5, -2], [1234.5, 0.25], [3, 400]]


def save(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", " \t  ").replace("\n", " \n  "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("name,x,y", "NAME,X,Y"),
        CLEAN.replace("007,1.5", '"007","1.5"'),
        SEMICOLONS.encode("cp1252"),
        "Survey of 2024;;\n;;\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "# made by hand\n# " + CLEAN,
    ],
)
def test_dialects(tmp_path, content):
    for batch_bytes in (16, 480):
        found = read(save(tmp_path, content), batch_bytes, id="name")
        assert found.points.tolist() == NUMBERS
        assert found.id.tolist() == ["007", "Zürich", "NA"]


@pytest.mark.parametrize(
    ("content", "points"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("1,5;2,5\n3;4\n", [[1.5, 2.5], [3, 4]]),
        ("My own points\n1 2\n3\t4\n", [[1, 2], [3, 4]]),
        ("7\n", [[7]]),
        ("x\n1.5\n", [[1.5]]),
        ("x,y\nNaN,NaN\n1,\n2,3\n", [[np.nan, np.nan], [1, np.nan], [2, 3]]),
        ("town,x\nRome,1\nOslo,2\n", [[1], [2]]),
    ],
)
def test_small_tables(tmp_path, content, points):
    assert_array_equal(read(save(tmp_path, content)).points, points)


def test_what_libraries_write_is_read_to_the_bit(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[POINTS, np.arange(100) % 2], header="x y z label")
    found = read(tmp_path / "a.txt", truth="label")
    assert_array_equal(found.points, POINTS)
    assert found.truth[:3].tolist() == [0, 1, 0]
    pd.DataFrame(POINTS).to_csv(tmp_path / "b.CSV.GZ", index=False)
    assert_array_equal(read(tmp_path / "b.CSV.GZ").points, POINTS)
    pd.DataFrame(POINTS).to_csv(tmp_path / "c.csv")
    with pytest.raises(InputError, match="'Unnamed: 0' may not be a coordinate"):
        read(tmp_path / "c.csv")
    found = read(tmp_path / "c.csv", id="Unnamed: 0")
    assert_array_equal(found.points, POINTS)
    assert_array_equal(found.id, np.arange(100))


def test_quoted_line_breaks_stay_in_their_cell(tmp_path):
    path = save(tmp_path, "name,x\n" + '"a\n1,2\nb",5\n' * 20)
    found = read(path, 16, id="name")
    assert found.points.tolist() == [[5]] * 20
    assert set(found.id) == {"a\n1,2\nb"}


@pytest.mark.parametrize("remark", ["", "all is well"])
def test_a_first_quoted_line_break_may_come_late(tmp_path, remark):
    path = save(tmp_path, "x,remark\n" + f"1.5,{remark}\n" * 40_000 + '2.5,"see\n1,2\nabove"\n' * 5000)
    assert read(path, 9973, columns=["x"]).points[:, 0].tolist() == [1.5] * 40_000 + [2.5] * 5000


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,1.5,oops", ", column 'y': 'oops' is not a number"),
        ("3,1.5", " has 2 values"),
        ("3,1.5,2,4", " has 4 values"),
        ("007,1.5,2", ", column 'id': '007' is text"),
    ],
)
def test_a_late_fault_names_its_line(tmp_path, name, row, message):
    sound = f"3,1.{'5' * 60},2\n" * 3000
    content = f"Title\nid,x,y\n{sound}{row}\n{sound}".encode()
    path = save(tmp_path, gzip.compress(content) if name.endswith("gz") else content, name)
    with pytest.raises(InputError, match=f"{name}, line 3003{message}"):
        read(path, 50_000, id="id")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of numbers"),
        ("x,y\n", "no column of numbers"),
        ("1.2x,3\n4,5\n6,7\n", "line 1, column '0'"),
        ("x,y\n1.5\n4,5\n6,7\n", "line 2 has 1 values"),
        ("x,y\n1,$5\n2,$6\n", r"line 2, column 'y': '\$5'"),
        ("x\ty\n1,234\t5\n", "decimals or thousands"),
        ("x\n1,5\n2,5\n", "one number or two"),
        ("x,y\nm,km\n1,2\n", "lines 1 and 2"),
        ("name,x\na,1\nb,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ('name,x\n"a",1\nb,2\nSum,3\n,\n', "line 4 looks like a row of totals"),
        ("x;y\n1,5;2,5\n1.5;2\n", r"line 3, column 'x': '1\.5' is not a number like 1234,5"),
        ("x,x\n1,2\n", "2 columns are named 'x'"),
        ("x,y,Label\n1,2,0\n", r"'Label' may not be a coordinate.*x \(integer\).*input\.truth"),
        ("1," * 40_000 + "1\n", "the limit is 16,384"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, content))


def test_a_large_file_is_read_in_parts(tmp_path):
    points = np.tile(POINTS, (50, 1))
    np.savetxt(tmp_path / "a.txt", points)
    source = open_source(Input(f"{tmp_path}/a.txt"), 40_000)
    assert len(source.parts) == 10
    assert source.rows == pytest.approx(5000, rel=0.05)
    assert_array_equal(read(tmp_path / "a.txt", 40_000).points, points)


def test_files_of_a_folder_agree_on_text_ids(tmp_path):
    save(tmp_path, "id,x\n1,5\n", "1.csv")
    save(tmp_path, "id;x\nb;6\n", "2.csv")
    assert read(tmp_path, id="id").id.tolist() == ["1", "b"]
    summary = describe(str(tmp_path))
    assert (summary.format, summary.rows, summary.columns, summary.id) == ("text", 2, ("x",), "id")
