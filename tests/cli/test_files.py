"""Data files from other countries and other programs."""

import gzip
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from support.command import thinktree

from thinktree import InputError, data
from thinktree.data import read_rows

ROWS = [("Half of 7, please?", "3.5"), ("Two\nlines?", "12"), ("A code?", "007")]


def read(path, **options):
    return [(row.problem, row.text("target")) for row in read_rows(path, **options)]


@pytest.mark.parametrize(
    ("encoding", "problem"),
    [
        ("cp1251", "Сколько будет два плюс два?"),
        ("cp932", "りんごが二つあります。全部でいくつですか？"),
        ("gbk", "二加二等于几？"),
        ("cp1250", "Ile jabłek zostało w koszu, jeśli zjadłeś pięć?"),
        ("cp1252", "Größe des Cafés: wie viel € für 20 m²?"),
    ],
)
def test_a_table_saved_in_a_windows_code_page(tmp_path, encoding, problem, caplog):
    (file := tmp_path / "a.csv").write_bytes(f"problem;target\r\n{problem};4\r\n".encode(encoding))
    assert read(file) == [(problem, "4")]
    assert "is read as" in caplog.text


def test_the_encoding_can_be_named(tmp_path):
    (file := tmp_path / "a.csv").write_bytes("problem,answer,target\nДа?,да,да\n".encode("koi8-r"))
    assert "Да?" in thinktree("grade", "--data", file, "--encoding", "koi8-r").out
    assert "no encoding 'klingon'" in thinktree("grade", "--data", file, "--encoding", "klingon").err
    assert "not text in utf-8" in thinktree("bench", "--data", file, "--encoding", "utf-8", "--dry-run").err
    assert "Да?" in thinktree("solve", "--file", file, "--encoding", "koi8-r", "--model", "ollama:a", "--dry-run").out


@pytest.mark.parametrize("at", range(4))
def test_a_plain_line_is_not_taken_for_a_header(tmp_path, at):
    lines = ["What is 2 + 2?", "Name a fruit.", "Red, or blue?"]
    lines.insert(at, "Answer this, question, in one word")
    (file := tmp_path / "a.txt").write_text("\n".join(lines))
    assert [problem for problem, _ in read(file)] == lines


@pytest.mark.parametrize(
    ("mark", "written", "meant", "ambiguous"),
    [
        (";", ["3,5", "1.000", "1.234,50"], ["3.5", "1000", "1234.50"], False),
        (",", ["3,5", "0,25"], ["3.5", "0.25"], False),
        (",", ["3,5", "2.5", "1,000"], ["3,5", "2.5", "1,000"], False),
        (",", ["1 000", "12 500", "1E+06", "2.5E-03"], ["1000", "12500", "1000000", "0.0025"], False),
        (",", ["3,5", "4"], ["3,5", "4"], True),
        (",", ["100 200"], ["100 200"], True),
    ],
)
def test_targets_are_read_as_the_files_other_numbers_show(tmp_path, caplog, mark, written, meant, ambiguous):
    (file := tmp_path / "a.csv").write_text(f"problem{mark}target\n" + "".join(f'x{mark}"{n}"\n' for n in written))
    assert [target for _, target in read(file)] == meant
    assert ("line 2" in caplog.text) == ambiguous


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_a_spreadsheet_is_read_from_the_sheet_that_has_problems(tmp_path):
    table = [["My quiz"], [], ["Question", "Target"], [ROWS[0][0], 3.5], [], [ROWS[1][0], 12], ROWS[2]]
    assert read(workbook(tmp_path / "a.XLSX", notes=[["Made in May"]], quiz=table)) == ROWS
    with pytest.raises(InputError, match="several sheets: one, two"):
        read(workbook(tmp_path / "b.xlsx", one=table, two=table))
    with pytest.raises(InputError, match="no rows"):
        read(workbook(tmp_path / "c.xlsx"))


def packed(folder, rows):
    objects = [{"problem": problem, "target": target} for problem, target in rows]
    (folder / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, objects)).encode()))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), folder / "a.parquet")
    workbook(folder / "a.xlsx", quiz=[("problem", "target"), *rows])


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet", "a.xlsx"])
def test_a_packed_file_is_read_and_limited_by_its_unpacked_size_and_a_damaged_one_is_named(tmp_path, monkeypatch, name):
    packed(tmp_path, ROWS)
    file = tmp_path / name
    assert read(file) == ROWS
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"Cannot .*{name}"):
        read(file)
    packed(tmp_path, [("x" * 10_000, "1")] * 200)
    monkeypatch.setattr(data, "LARGEST", 1_000_000)
    assert file.stat().st_size < 100_000
    with pytest.raises(InputError, match="larger than the limit"):
        read(file)
