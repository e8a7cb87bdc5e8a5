import csv
import io

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta.core.errors import InputError
from ausculta.corpus import table as tables
from ausculta.corpus.table import parse_numeric_column, read_table
from ausculta.runtime.tables import write_table
from tests.corpus.trees import SENTINEL_WORD, write_text_file

CELLS = st.text("ab7 ,;\t|\"'\n=-é中", max_size=6).map(lambda text: f"x{text}x") | st.sampled_from(["007", "NA", "1e3"])
ROWS = st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5)


def read_path_speaker_pairs(path):
    return [(row.cells["path"], row.cells["speaker"]) for row in read_table(path, ["path"]).rows]


@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t"),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    header=st.sampled_from([["path", "speaker"], [" PATH", "Speaker  ", "", ""]]),
    preamble_rows=st.sampled_from([[], [["Study 7, path to audio"], []], [["", ""]]]),
    blank_rows=st.sampled_from([[], [[]], [["", " "]]]),
)
def test_csv_dialect_does_not_change_the_cells(
    tmp_path_factory, rows, delimiter, line_ending, quoting, encoding, header, preamble_rows, blank_rows
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_ending, quoting=quoting)
    writer.writerows([*preamble_rows, header, *(line for row in rows for line in (*blank_rows, row))])
    assert (
        read_path_speaker_pairs(write_text_file(tmp_path_factory.getbasetemp(), "saved.csv", text.getvalue(), encoding))
        == rows
    )


@given(st.lists(st.tuples(*[st.text("a=+-@'<", min_size=1, max_size=4)] * 2), min_size=1, max_size=4))
def test_formula_escaping_round_trips(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "guarded.csv"
    write_table(pd.DataFrame(rows, columns=["path", "speaker"]), path)
    assert read_path_speaker_pairs(path) == rows


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this study"])
    sheet = workbook.create_sheet("visits")
    for row in (["Title"], [], [None, "Path ", "SPEAKER"], [None, "a.wav", 7.0], [], [None, "b.wav", "007"]):
        sheet.append(row)
    sheet.append([None, "c.wav", 8])
    sheet["C7"].number_format = "000"
    return workbook


def test_workbook_with_cover_sheet_title_and_typed_cells_is_read(tmp_path, workbook):
    workbook.save(tmp_path / "m.xlsx")
    assert read_path_speaker_pairs(tmp_path / "m.xlsx") == [("a.wav", "7"), ("b.wav", "007"), ("c.wav", "008")]


def test_workbook_with_two_matching_sheets_is_rejected(tmp_path, workbook):
    workbook.copy_worksheet(workbook["visits"])
    workbook.save(tmp_path / "m.xlsx")
    with pytest.raises(InputError, match="sheets visits, visits Copy"):
        read_path_speaker_pairs(tmp_path / "m.xlsx")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path;n\na;28,5\nb;NA\nc;\nd;26,333", [28.5, None, None, 26.333]),
        ('path,n\na,"28,5"\nb,"26,333"', [28.5, 26.333]),
        ("path\tn\na\t\N{MINUS SIGN}1.5\nb\t 2e1 ", [-1.5, 20]),
    ],
)
def test_parse_numeric_column_accepts_both_decimal_separators(tmp_path, text, expected):
    assert parse_numeric_column(read_table(write_text_file(tmp_path, "m.csv", text), ["path"]), "n") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('path,n\na,"1,234"', "could be 1.234 or 1234"),
        ("path;n\na;1.234\nb;500", "could be 1.234 or 1234"),
        ("path;n\na;1.234\nb;2,5", "could be 1.234 or 1234"),
        (f"path,n\na,1\nb,{SENTINEL_WORD}", "row 3"),
        ("path,n\na,inf", "must be a number"),
        (f"path,n\na,28,5\nb,1,{SENTINEL_WORD}", "row 2\n  row 3"),
        (f'path,n\na,"{SENTINEL_WORD}\nb,2\n', "row 2: has an unmatched quotation mark"),
        ("path,n,N\na,1,2", "more than one column named `n`"),
        (f"a.wav,{SENTINEL_WORD}", "no header row with the column `path`"),
        ("", "no header row"),
    ],
)
def test_invalid_table_error_names_its_cause_and_quotes_no_speech(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as error_info:
        parse_numeric_column(read_table(write_text_file(tmp_path, "m.csv", text), ["path"]), "n")
    assert SENTINEL_WORD not in str(error_info.value)


@pytest.mark.parametrize(("name", "cause"), [("m.csv", "save it as UTF-8"), ("m.xlsx", "not an xlsx workbook")])
def test_non_utf8_text_and_invalid_workbooks_are_rejected(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_text_file(tmp_path, name, "path\nJosé.wav", "cp1252"), ["path"])


def test_read_table_enforces_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROW_COUNT", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        read_table(write_text_file(tmp_path, "m.csv", "path\na\nb\nc\nd"), ["path"])


def test_read_table_enforces_the_file_size_limit(tmp_path):
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(101_000_000)
    with pytest.raises(InputError, match="limit of 100 MB"):
        read_table(tmp_path / "m.csv", ["path"])
