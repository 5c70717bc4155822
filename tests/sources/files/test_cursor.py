import gzip
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv, parquet

from mccmon.base.errors import BadInput
from mccmon.sources.files.cursor import files_of, read_file
from mccmon.sources.files.formats import text
from mccmon.sources.files.options import ReadOptions
from tests.sources.files.contents import items

CLEAN = "id,prediction,label\na,cat,dog\nb,dog,dog\n"
ROWS = [("a", "cat", "dog"), ("b", "dog", "dog")]


@pytest.fixture
def read(tmp_path):
    def read(data, name="events.csv", longest=2**20):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return list(read_file(str(tmp_path / name), ReadOptions(longest)))

    return read


def malformed(parts):
    return [detail for part in parts for detail in part.malformed]


def lines(parts):
    return [int(part.place(index).rpartition(":")[2]) for part in parts for index in range(len(part))]


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Scores for June\n\n" + CLEAN,
    "padded title": "Scores,,\nModel,v3,\n,,\n" + CLEAN,
    "title with separators": "Scores, June, July\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": '"id","prediction","label"\n"a","cat","dog"\n"b","dog","dog"\n',
    "joined files": CLEAN.replace("\nb", "\n\ufeffid,prediction,label\nb"),
    **{
        f"underline {line}": CLEAN.replace("\n", f"\n{line}\n", 1)
        for line in ("-,-,-", "--,----------,-----", "===,===,===", ":--,:-:,--:", "---+---+---", "-" * 20)
    },
    "ruled lines among the rows": CLEAN.replace("\nb", "\n---,---,---\nb") + '"===","===",\n',
    "joined underlined files": "".join(f"id,prediction,label\n-,-,-\n{','.join(row)}\n" for row in ROWS),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_csv_file_as_people_save_it_reads_like_a_clean_one(read, saved):
    parts = read(SAVED[saved])
    assert parts[0].table.schema.names == ["id", "prediction", "label"]
    assert (items(parts), malformed(parts)) == (ROWS, [])


def test_a_title_is_passed_over_whatever_the_columns_are_called(read):
    assert items(read("Scores,,\nExported,today,\nkey,guess,truth\na,cat,dog\nb,dog,dog\n")) == ROWS


@pytest.mark.parametrize("underline", ["", "----------,-----\n"])
@pytest.mark.parametrize(
    "rows", [["-,-", "+,-", "+,+"], ["-,-", "-,-"], ["a,a", "--,-"], ["-,-", "fraud,-", "-,fraud"]]
)
def test_a_pair_of_signs_is_no_underline(read, underline, rows):
    parts = read(f"prediction,label\n{underline}" + "\n".join(rows))
    assert [",".join(row) for row in items(parts)] == rows


def test_decimal_commas_do_not_hide_the_semicolons(read):
    assert items(read("p;q\n0,5;1,5\n0,25;2,5\n")) == [("0,5", "1,5"), ("0,25", "2,5")]


def test_a_separator_may_end_every_row_but_the_header(read):
    assert items(read("id,label\na,1,\nb,0,\n")) == [("a", "1", ""), ("b", "0", "")]


def test_a_quoted_cell_may_follow_a_space(read):
    assert items(read('id, label\na, "x, y"\n')) == [("a", " x, y")]


def test_columns_may_be_named_by_their_numbers(read):
    assert items(read(",0,1\n0,0,1\n1,0,1\n")) == [("0", "0", "1"), ("1", "0", "1")]


def test_a_parquet_column_whose_name_is_not_utf_8_is_named_as_the_cause(read, tmp_path):
    parquet.write_table(pa.table({"cafe": [1]}), tmp_path / "table", store_schema=False)
    with pytest.raises(BadInput, match="a column's name is not UTF-8"):
        read((tmp_path / "table").read_bytes().replace(b"cafe", b"caf\xe9"), "a.parquet")


def test_a_parquet_page_that_fails_its_checksum_is_not_read(read, tmp_path):
    table = pa.table({"label": ["cat"]})
    parquet.write_table(table, tmp_path / "table", compression="none", write_page_checksum=True)
    with pytest.raises(BadInput, match="checksum"):
        read((tmp_path / "table").read_bytes().replace(b"cat", b"cut"), "a.parquet")


def test_cells_stay_text(read):
    assert items(read("id,label\n007,NA\n9007199254740993,\n")) == [("007", "NA"), ("9007199254740993", "")]


def test_rows_know_their_lines(read):
    parts = read('Title\n\nid,note\na,"two\nlines"\n\nb,5" pipe\nc,x\n')
    assert items(parts) == [("a", "two\nlines"), ("b", '5" pipe'), ("c", "x")]
    assert lines(parts) == [4, 7, 8]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"x,1", "this row has 2"),
        (b"x,1,2,3", "this row has 4"),
        (b'x,"1,2', "quote is never closed"),
        (b"x,caf\xe9,1", "not UTF-8"),
        (b"x,1," + b"9" * 500, "longer than"),
    ],
)
def test_a_bad_row_is_reported_and_costs_no_neighbour(read, row, cause):
    parts = read(b"id,prediction,label\na,cat,dog\n" + row + b'\nb,"dog",dog\n', longest=100)
    [(line, detail)] = malformed(parts)
    assert (items(parts), line) == (ROWS, 3)
    assert cause in detail


def test_totals_below_the_rows_are_no_pair(read):
    parts = read(CLEAN + "Total,20,24\n\n")
    [(line, detail)] = malformed(parts)
    assert (items(parts), line, "totals" in detail) == (ROWS, 4, True)
    assert items(read("prediction,label\ntotal,total\n")) == [("total", "total")]


@pytest.mark.parametrize("block", [1, 8, 2**20])
def test_a_row_like_totals_counts_if_others_follow_wherever_the_block_ends(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK", block)
    monkeypatch.setattr(text, "_HEAD", 40)
    parts = read("field,prediction,label\n" + "total,1,1\n" * 30 + "tax,0,0\nTotal,30,30\n", longest=30)
    assert items(parts) == [("total", "1", "1")] * 30 + [("tax", "0", "0")]
    assert [line for line, _ in malformed(parts)] == [33]


@pytest.mark.parametrize("closed_in", [2, 3, 40, None])
@pytest.mark.parametrize("last_column", [False, True])
def test_a_stray_quote_in_tsv_swallows_no_row(read, closed_in, last_column):
    notes = {1: '"a fine film', closed_in: 'about 5"'}
    rows = [[str(n), *[notes.get(n, "plain"), "1"][:: -1 if last_column else 1]] for n in range(50)]
    parts = read("".join("\t".join(row) + "\n" for row in [["id", "a", "b"], *rows]), "rows.tsv")
    assert ([row[0] for row in items(parts)], malformed(parts)) == ([row[0] for row in rows], [])


def test_a_stray_quote_in_csv_costs_only_its_own_row(read):
    parts = read('id,note,label\n1,"a fine film,1\n2,plain,0\n3,plain,0\n4,about 5",1\n')
    assert [row[0] for row in items(parts)] == ["2", "3", "4"]
    assert [line for line, _ in malformed(parts)] == [2]


@pytest.mark.parametrize(("separator", "note"), [(",", "Hi\nwell, yes, no\nok, then, bye"), ("\t", "a\n\tb")])
def test_lines_of_text_in_quotes_are_not_taken_for_rows(read, separator, note):
    parts = read(f'id;label;note\n1;0;x\n2;1;"{note}"\n'.replace(";", separator))
    assert items(parts) == [("1", "0", "x"), ("2", "1", note)]


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        (r'"he said \"win, now\" ok"', 'he said "win, now" ok'),
        (r'"{\"a\":\"b\",\"c\":1}"', '{"a":"b","c":1}'),
        (r'"5\""', '5"'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"a\"", b"', 'a\\", b'),
    ],
)
def test_a_backslash_escapes_a_quote_only_where_the_cell_reads_no_other_way(read, cell, meant):
    parts = read(f'id,note,label\n1,{cell},1\n2,"plain",0\n')
    assert (items(parts), malformed(parts)) == ([("1", meant, "1"), ("2", "plain", "0")], [])


def test_the_row_numbers_that_r_writes_shift_no_column(read):
    [part] = read('"id","label"\n"1",7,1\n"2",8,0\n')
    assert part.table.select(["id", "label"]).to_pydict() == {"id": ["7", "8"], "label": ["1", "0"]}


def test_any_other_cell_without_a_name_is_not_guessed_at(read):
    parts = read("id,label\n7,1,0.9\n8,0,0.2\n")
    assert (items(parts), len(malformed(parts))) == ([], 2)


@given(
    st.lists(st.tuples(st.text('ab,"\n é\\', max_size=6), st.text('ab,"\n;', max_size=6)), min_size=1),
    st.integers(1, 40),
)
def test_block_boundaries_change_no_row(tmp_path, monkeypatch, cells, block):
    rows = [(str(number), *pair) for number, pair in enumerate(cells)]
    table = pa.table(dict(zip(["id", "prediction", "label"], zip(*rows, strict=True), strict=True)))
    csv.write_csv(table, tmp_path / "rows.csv")
    monkeypatch.setattr(text, "BLOCK", block)
    monkeypatch.setattr(text, "_HEAD", 120)
    assert items(read_file(str(tmp_path / "rows.csv"), ReadOptions(60))) == rows


def test_json_lines_are_numbered_and_blank_ones_left_out(read):
    parts = read('\ufeff{"a":1}\r\n\r\n  \n {"a":2}\n{"a":3}', "events.jsonl")
    assert items(parts) == [b'{"a":1}', b'{"a":2}', b'{"a":3}']
    assert lines(parts) == [1, 4, 5]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1, 2**20])
def test_json_lines_may_end_in_any_line_break(read, monkeypatch, ending, block):
    monkeypatch.setattr(text, "BLOCK", block)
    monkeypatch.setattr(text, "_HEAD", 1)
    rows = [f'{{"a":{number}}}' for number in range(20)]
    parts = read("".join(row + ending for row in rows), "events.jsonl", longest=10)
    assert (items(parts), lines(parts)) == ([row.encode() for row in rows], [*range(1, 21)])


@pytest.mark.parametrize("orient", ["split", "columns", "index", "records"])
@pytest.mark.parametrize("size", [3, 3000])
def test_a_table_saved_as_one_json_document_is_refused_as_that(read, orient, size):
    document = pd.DataFrame({"prediction": [1] * size, "label": [0] * size}).to_json(orient=orient)
    if orient == "records" and size == 3:  # A list that fits in a message is a batch of events.
        assert items(read(document, "rows.json", longest=1000)) == [document.encode()]
    else:
        with pytest.raises(BadInput, match="one JSON document, not JSON Lines"):
            read(document, "rows.json", longest=1000)


def test_a_file_of_one_event_is_no_table(read):
    event = b'{"probabilities": {"0": 0.1, "1": 0.9}, "label": 1}'
    assert items(read(event, "event.json")) == [event]


def test_an_over_long_line_is_not_held_whole(read):
    parts = read(b'{"a":1}\n' + b"x" * 3 * text.BLOCK + b'\n{"a":2}\n', "events.jsonl", longest=100)
    assert items(parts) == [b'{"a":1}', b"x" * 101, b'{"a":2}']
    assert lines(parts) == [1, 2, 3]
    assert max(len(part.data) for part in parts) < 2 * text.BLOCK


def test_the_format_is_known_without_a_suffix(read, tmp_path):
    parquet.write_table(pa.table({"id": ["a"]}), tmp_path / "table")
    assert items(read((tmp_path / "table").read_bytes(), "part-0")) == [("a",)]
    assert items(read(gzip.compress((tmp_path / "table").read_bytes()), "a.parquet.gz")) == [("a",)]
    assert items(read('{"a":1}\n', "events.log")) == [b'{"a":1}']
    assert items(read(CLEAN, "export.txt")) == ROWS


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", CLEAN.encode("utf-16"), "Save it as CSV in UTF-8"),
        ("a.csv", "id,café\na,1\n".encode("latin-1"), "a.csv:1: the header is not UTF-8"),
        ("a.csv", "7,1,1\n8,1,0\n9,0,1\n", "there is no header"),
        ("a.csv", "x1,cat,dog\nx2,cat,cat\nx3,dog,dog\n", "there is no header"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\x00\x00", "neither UTF-8 text nor Parquet"),
        ("a.json", b'[\n  {\n    "id": 1\n  }\n]', "not JSON Lines"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut off"),
        ("a.parquet", b"PAR1" + bytes(100), "not a whole Parquet file"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, name, data, cause):
    with pytest.raises(BadInput, match=cause):
        read(data, name)


@pytest.mark.parametrize("write", [csv.write_csv, parquet.write_table])
def test_columns_of_no_use_keep_only_their_names(tmp_path, write):
    write(pa.table({"feature": ["x"], " Label": ["1"]}), tmp_path / "rows")
    [part] = read_file(str(tmp_path / "rows"), ReadOptions(100, columns={"label"}))
    assert part.table.to_pylist() == [{"feature": None, " Label": "1"}]


def test_a_folder_stands_for_its_files_without_markers(tmp_path):
    (tmp_path / "day=1").mkdir()
    for name in ("day=1/part-0.parquet", "_SUCCESS", ".part-0.crc"):
        (tmp_path / name).touch()
    assert [*files_of(str(tmp_path))] == [str(tmp_path / "day=1/part-0.parquet")]


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
@pytest.mark.parametrize("pattern", ["", "table", "table/data", "**/*.parquet", "table/data/part-0.parquet"])
def test_a_lake_table_is_refused_by_name_however_its_files_are_reached(tmp_path, kind, log, pattern):
    for name in (log, "data/part-0.parquet"):
        (tmp_path / "table" / name).parent.mkdir(parents=True)
        (tmp_path / "table" / name).touch()
    with pytest.raises(BadInput, match=f"table is a table of {kind}"):
        files_of(str(tmp_path / pattern))


def test_json_lines_do_not_load_pyarrow(tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n")
    script = (
        "import sys, mccmon.sources.files.reader; from mccmon.sources.files.cursor import *;"
        "assert list(read_file('a.jsonl', ReadOptions(100))); assert 'pyarrow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_parquet_batch_is_sized_by_its_values_and_not_by_their_dictionary(tmp_path):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 10_000), ["x" * 8_000])
    parquet.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", store_schema=False)
    parts = [*read_file(str(tmp_path / "a.parquet"), ReadOptions(2**20))]
    assert sum(map(len, parts)) == 10_000
    assert max(part.table.nbytes for part in parts) < 40 * 2**20
