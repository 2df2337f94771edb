import gzip
import json

import pytest

from raycipe.errors import UserError
from raycipe.evaluation import prediction_files
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.prediction_files import Header, prediction_parts, read_predictions
from raycipe.storage.location import locate

STEPS = [{"sentence": "sauté it", "timestamp": [0, 1.5], "gt_sentence": "x"}, {"sentence": None}]


def read(folder, name, text):
    data = text.encode("utf-8-sig")
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return list(read_predictions(locate(folder / name)).predictions)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", {"version": "1", "results": {"a.b": STEPS}, "external_data": {"used": True}}),
        ("p.json.gz", {"Results": {"a.b": [{"Caption": "sauté it"}, ""]}}),
        ("p.json", {"a.b": ["sauté it", ""]}),
        ("p.jsonl", {"id": "a.b", "sentences": ["sauté it", ""], "score": 1}),
    ],
)
def test_layouts(tmp_path, name, content):
    assert read(tmp_path, name, json.dumps(content) + "\r\n\r\n") == [Prediction("a.b", ["sauté it", ""])]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.json", "", "empty"),
        ("p.json", '{"results": {"a": [{"sentence": "x', "truncated"),
        ("p.json", '{"results": {}}', "no predictions"),
        ("p.json", '[{"image_id": 1, "caption": "x"}]', "no predictions"),
        ("p.json", '{"results": {"a": [{"words": "x"}]}}', "video a: step 1 has no text"),
        ("p.json", '{"results": {"a": 3}}', "expected a list"),
        ("p.json", '{"results": {"a": ["x"], "a": ["y"]}}', "video a twice"),
        ("p.jsonl", '{"sentences": []}', "line 1 needs an id"),
        ("p.jsonl", '{"id": "a", "sentences": ["x", "y"], "samples": [["x"]]}', "for each of its sentences"),
        ("p.jsonl", '{"id": "a", "sentences": ["x"], "samples": ["x"]}', "for each of its sentences"),
        ("p.jsonl", '{"format_version": 99}', "upgrade Raycipe"),
    ],
)
def test_faults_are_named(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)


def test_half_a_surrogate_pair_is_read(tmp_path):
    found = read(tmp_path, "p.json", json.dumps({"results": {"a": ["x \udc00", "\ud83d y", "z 😀"]}}))
    assert found[0].sentences[2] == "z 😀"


def test_written_parts_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_files, "_PART_BYTES", 200)
    predictions = [Prediction(str(index), ["a\nb \u2028", ""], [["c"], ["d"]]) for index in range(6)]
    for name, content in prediction_parts(Header(protocol="step"), predictions):
        (tmp_path / name).write_bytes(content)
    found = read_predictions(locate(tmp_path))
    assert len(list(tmp_path.iterdir())) > 1
    assert (found.header.protocol, list(found.predictions)) == ("step", predictions)
