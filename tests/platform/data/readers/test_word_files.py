import gzip

import numpy as np
import pytest

from raycipe.data.readers.word_files import read_word_list, read_word_vectors
from raycipe.errors import UserError
from raycipe.storage.location import locate
from tests.support.video_files import write

VECTORS = ". . . 9 9\nsalt 1 -2.5\nat home 7 7\nat 3 4e-1 \r\nsalt 0 0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("verbs.txt", "\ufeffStir\r\n\r\n fry \r\nstir\r\n"),
        ("verbs.csv", '"stir";\n"fry";\n'),
        ("verbs.json", ["stir", "fry"]),
        ("verbs", {"fry": 10, "stir": 2}),
    ],
)
def test_word_lists(tmp_path, name, content):
    assert read_word_list(locate(write(tmp_path / name, content))) == ["stir", "fry"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no words"),
        ("stir, fry", "one word a line"),
        ({"a": 0, "b": 0}, "same id"),
        ([1], "list of words"),
    ],
)
def test_bad_word_lists(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_word_list(locate(write(tmp_path / "verbs.txt", content)))


@pytest.mark.parametrize("header", ["", "5 2\n"])
@pytest.mark.parametrize(("name", "pack"), [("glove.txt", bytes), ("glove.txt.gz", gzip.compress)])
def test_vectors_come_in_the_order_asked_with_nan_for_the_unknown(tmp_path, header, name, pack):
    (tmp_path / name).write_bytes(pack((header + VECTORS).encode()))
    vectors = read_word_vectors(locate(tmp_path / name), ["at", "pepper", "salt", "at"], 2)
    expected = np.array([[3, 0.4], [np.nan, np.nan], [1, -2.5], [3, 0.4]], np.float32)
    np.testing.assert_array_equal(vectors, expected, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("the 1 2 3\n", "line 1 has a vector of width 3"),
        ("400000 300\n", "line 1 has a vector of width 300"),
        ("the 1 2\nsalt 1", "line 2 has a vector of width 1"),
        ("salt 1 nan\n", "'nan' where a finite number"),
        ("salt 1 0,5\n", "'0,5' where a finite number"),
        ("", "is empty"),
    ],
)
def test_bad_vectors(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_word_vectors(locate(write(tmp_path / "glove.txt", text)), ["salt"], 2)
