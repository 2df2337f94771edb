import gzip

import pytest

from raycipe.errors import UserError
from raycipe.formats.files import json_lines, match_keys, read_json, suffix, table_rows
from raycipe.formats.limits import MAX_RECORD_BYTES
from raycipe.storage.location import locate

COLUMNS = {"video": ("video_id", "clip"), "sentence": ("caption",), "note": ("note",)}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return locate(tmp_path / name)

    return write


def rows(location, **renamed):
    return list(table_rows(location, COLUMNS, ["video", "sentence"], renamed))


@pytest.mark.parametrize(("name", "expected"), [("a.b.CSV", ".csv"), ("a.Jsonl.GZ", ".jsonl"), ("a.gz", "")])
def test_suffix_ignores_case_and_gzip(name, expected):
    assert suffix(locate(name)) == expected


def test_json_lines_split_on_line_feeds_only(write):
    content = gzip.compress('\ufeff{"a": "x\u2028y"}\r\n\n  \n[2]'.encode())
    assert list(json_lines(write("a.jsonl.gz", content))) == [(1, {"a": "x\u2028y"}), (4, [2])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{}\n{"a": "b', "a.jsonl line 2 is truncated"),
        ("a.jsonl", "{}\n{a}\n", "a.jsonl line 2 is not valid JSON"),
        ("a.jsonl", "[" * 100_000, "line 1 cannot be read as JSON"),
        ("a.jsonl", "\n \n", "a.jsonl is empty"),
        ("a.jsonl", "[\n {}\n]\n", "name the file .json"),
        ("a.jsonl", '"é"'.encode("latin-1"), "not UTF-8"),
        ("a.jsonl", " " * (MAX_RECORD_BYTES + 1), "line 1 is longer than the limit"),
        ("a.jsonl.gz", gzip.compress(b"{}\n" * 100, mtime=0)[:-9], "a.jsonl.gz is truncated"),
        ("a.jsonl.gz", "{}\n", "is not gzip"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_json_lines_name_the_cause(write, name, content, message):
    with pytest.raises(UserError, match=message):
        list(json_lines(write(name, content)))


def test_read_json(write, tmp_path):
    assert read_json(write("a.json", '\ufeff{"a": 1}')) == {"a": 1}
    for location, message in [
        (write("b.json", '{"a":\n'), "truncated"),
        (write("c.json", ""), "empty"),
        (locate(tmp_path / "d.json"), "No such file"),
    ]:
        with pytest.raises(UserError, match=message):
            read_json(location)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('video_id,caption\nv,"cut, fry"\n', 2),
        ("\ufeffCaption ; Video ID\r\n\r\n;\r\ncut, fry;v\r\n", 4),
        ("My clips, 2024\n\nextra\tclip\tcaption\n1\tv\tcut, fry\nextra\tclip\tcaption\n", 4),
        ('video, sentence,,\nv, "cut, fry"', 2),
    ],
)
def test_tables_as_people_save_them(write, content, line):
    assert rows(write("a.csv", content)) == [(line, {"video": "v", "sentence": "cut, fry"})]


def test_renamed_column_replaces_the_usual_one(write):
    location = write("a.csv", "clip,caption,Satz\nv,no,yes\n")
    assert rows(location, sentence="satz") == [(2, {"video": "v", "sentence": "yes"})]
    with pytest.raises(UserError, match=r"note \(headed Notiz\)"):
        rows(location, note="Notiz")
    assert match_keys({"CLIP": 1, "Satz": 2, "x": 3}, COLUMNS, {"note": "satz"}) == {"video": 1, "note": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Title\nfilm;satz\n1;2\n",
            r"video \(headed video_id or clip\).*'film', 'satz'.*--column NAME=HEADER",
        ),
        ("\n,,\n", "is empty"),
        ("clip,caption,Caption\n", "two columns headed"),
        ("clip,caption\nv,cut, fry\n", "line 2 has 3 cells"),
        ('clip,caption\nv,"a\nb"\nw,"cut', "line 4 .*truncated"),
        ("clip,caption\nv", "truncated"),
        ('clip,caption\nv,"say "hi" now"\n', "line 2 is not valid CSV"),
    ],
)
def test_bad_tables_name_the_cause(write, content, message):
    with pytest.raises(UserError, match=message):
        rows(write("a.csv", content))
