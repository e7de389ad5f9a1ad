import csv
import re

import pandas as pd
import pytest

from dashboards import tables
from dashboards.escaping import file_stem, latex, spreadsheet_cell
from study.tracking.addresses import shareable


@pytest.mark.parametrize("text", ["=1+1", "+a", "-1+1", "@x", " =1", "\tx", "-"])
def test_a_formula_gets_an_apostrophe(text):
    assert spreadsheet_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "007", "+1.5e-3", "a=b", "", "Zoë", "a-b"])
def test_numbers_and_ordinary_text_stay(text):
    assert spreadsheet_cell(text) == text


def test_csv_guards_cells_and_headers_and_keeps_numbers(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", None, 'x,"\n顔'], "b": [-0.1, None, 1 / 3]})
    tables.write(tables.csv(table), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=a", "b"], ["'=1+1", "-0.1"], ["", ""], ['x,"\n顔', repr(1 / 3)]]
    assert table.iloc[0, 0] == "=1+1"


def test_greek_letters_are_printed_as_such_by_pdflatex():
    assert latex("β-NMF λΛ", 100) == r"$\beta$-NMF $\lambda$$\Lambda$"


def test_file_stems_are_safe_and_differ_even_where_case_is_ignored():
    names = ["orl", "ORL", "../x", "x", "顔", "脸", "a b", "a-b", "a/b", "x" * 300, "x" * 301]
    stems = [file_stem(name, names) for name in names]
    assert stems[0] == "orl"
    assert len(set(stems)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,50}", stem) for stem in stems)


def test_a_file_stem_has_no_hash_unless_two_would_clash():
    names = ["COIL20", "Yale B", "顔"]
    assert [file_stem(name, names) for name in names] == ["coil20", "yale-b", "unnamed"]


def test_only_a_csv_file_that_needs_it_has_excels_byte_order_mark():
    assert tables.csv(pd.DataFrame({"a": ["顔"]})).startswith(b"\xef\xbb\xbfa")
    assert tables.csv(pd.DataFrame({"a": ["b"]})).startswith(b"a")


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ('File "/home/Ann Lee/work/mine.py", line 3', 'File "…/mine.py", line 3'),
        (r"no file 'C:\Users\ann\w.npy'", "no file '…/w.npy'"),
        (r"no file 'C:\\Users\\ann\\w.npy'", "no file '…/w.npy'"),
        ("at ~/ann/a.py or /srv/ann/b.py", "at …/b.py"),
        ("at:/srv/ann/b.py", "at:…/b.py"),
        ("open sqlite:////home/ann/mlflow.db", "open …/mlflow.db"),
        ("open file:///home/ann/x", "open …/x"),
        ("postgresql://ann:p@ss@db/x?password=abc&y=1", "postgresql://db/x?password=…&y=1"),
        ("s1/2.pgm is 3 / 4 of rr/clean/arc", "s1/2.pgm is 3 / 4 of rr/clean/arc"),
    ],
)
def test_folders_and_passwords_are_cut_from_messages(text, public):
    assert shareable(text) == public
