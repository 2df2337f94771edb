import json

import numpy as np
import pyarrow as pa
import pytest

from raycipe.data.dataset import Dataset
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.encoding import ShardEncoder
from raycipe.data.preparation.prepare import prepare, resolve_dataset
from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import UserError
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from raycipe_models.encoders.loading import load_encoder
from raycipe_models.records import SPLITS, from_table, step_means, to_table
from raycipe_models.text.tokens import join_names, tokenize
from tests.support.commands import run
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.real_data import real

RECIPES = [
    {"id": "a", "split": "train", "ingredients": ["2 tbsp olive oil"], "directions": ["Heat the olive oil. Serve."]},
    {"id": "empty", "split": "train", "ingredients": ["salt"], "directions": []},
    {"id": "a", "split": "train", "ingredients": [], "directions": ["Boil water.", "Serve."]},
    {"id": "b", "split": "val", "ingredients": ["1 quince"], "directions": ["Poach the quince.", "Serve."]},
]


def encode_text(procedures, encoder, joins_names):
    """The plain way to fill in each step's tokens, and its `text` and `speech` streams."""
    texts = []
    for procedure in procedures:
        for step in procedure.steps:
            step.tokens = tokenize(step.sentence)
            if joins_names:
                step.tokens = join_names(step.tokens, procedure.ingredients)
            spoken_or_written = (("text", step.sentence), ("speech", step.transcript))
            texts += [(step, stream, text) for stream, text in spoken_or_written if text]
    vectors = encoder.encode([text for _, _, text in texts])
    for (step, stream, _), vector in zip(texts, vectors, strict=True):
        step.streams[stream] = vector[None]


@pytest.fixture
def source(tmp_path):
    file = tmp_path / "recipes.jsonl"
    file.write_text("\n".join(map(json.dumps, RECIPES)))
    return file


def prepared(source, store, **options):
    return prepare(PrepareConfig(**{"sources": (str(source),), "encoder": "hashing", "workers": 0} | options), store)


def read(dataset, split, streams=()):
    return pa.concat_tables(piece.read(streams) for piece in dataset.pieces(split))


def test_counts_come_from_training_records_and_drops_are_named(source, tmp_path):
    dataset = prepared(source, tmp_path / "store")
    assert read(dataset, "train")["id"].to_pylist() == ["a", "a#2"]
    assert dataset.manifest.dropped.counts == {"no_steps": 1}
    assert "line 2" in dataset.manifest.dropped.examples["no_steps"][0]
    assert dataset.manifest.adjusted.counts == {"repeated_id_renamed": 1}
    counts = dataset.counts()
    assert (counts.words["Serve"], counts.ingredients) == (2, {"olive oil": 1})
    assert "quince" not in counts.words


def test_limit_counts_usable_records_and_names_can_be_joined(source, tmp_path):
    dataset = prepared(source, tmp_path / "store", limit=2, join_names=True)
    assert [dataset.size(split) for split in SPLITS] == [2, 0, 0]
    assert dataset.counts().words["olive_oil"] == 1


def test_statistics_are_the_training_splits_over_all_shards(tmp_path):
    dataset = sample_dataset(tmp_path, 40, shard_size=7)
    means, _ = step_means(read(dataset, "train", ["video"]), "video")
    np.testing.assert_allclose(dataset.manifest.streams["video"].mean, means.mean(0), atol=1e-5)
    np.testing.assert_allclose(dataset.manifest.streams["video"].std, means.std(0), atol=1e-5)
    assert dataset.manifest.synthetic


def test_the_same_files_are_reused_and_changed_ones_are_not(source, tmp_path, monkeypatch):
    store = tmp_path / "store"
    first = prepared(source, store)
    prepared(source, store, name="mine")
    with monkeypatch.context() as patch:
        patch.delattr(ShardEncoder, "__call__")
        assert prepared(source, store) == first
    with pytest.raises(UserError, match=r"other options \(limit\)"):
        prepared(source, store, name="mine", limit=1)
    source.write_text(source.read_text().replace("Boil", "Heat"))
    assert prepared(source, store).manifest.fingerprint != first.manifest.fingerprint
    with pytest.raises(UserError, match="choose another --name"):
        prepared(source, store, name="mine")


def test_an_interrupted_preparation_encodes_no_shard_twice(tmp_path, monkeypatch):
    whole = sample_dataset(tmp_path / "whole", 40, shard_size=7)
    encode, encoded = ShardEncoder.__call__, []

    def until_interrupted(self, shard):
        encoded.append(shard.name if len(encoded) != 3 else None)
        if encoded[-1] is None:
            raise KeyboardInterrupt
        return encode(self, shard)

    monkeypatch.setattr(ShardEncoder, "__call__", until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        sample_dataset(tmp_path / "store", 40, shard_size=7, name="cut")
    with pytest.raises(UserError, match="does not exist"):
        resolve_dataset("cut", open_store(tmp_path / "store"))
    resumed = sample_dataset(tmp_path / "store", 40, shard_size=7, name="cut")
    assert len(set(encoded)) == len(encoded) == len(whole.manifest.shards) + 1
    assert resumed.manifest.fingerprint == whole.manifest.fingerprint
    assert not any("staging" in info.location.uri for info in resumed.root.files())


def test_speech_becomes_a_stream_and_the_control_shuffles_it(tmp_path):
    def videos():
        for video in sample_procedures(10):
            for step in video.steps[1:]:
                step.transcript = f"now {step.sentence}"
            yield video

    def steps(**options):
        dataset = make_dataset(tmp_path, videos(), **options)
        return [step for video in from_table(read(dataset, "train", ["speech", "text"])) for step in video.steps]

    plain, control = steps(), steps(name="control", shuffle_features=True)
    assert all(("speech" in step.streams) == bool(step.transcript) for step in plain + control)
    assert sorted(step.transcript or "" for step in control) == sorted(step.transcript or "" for step in plain)
    assert np.mean([step.transcript == f"now {step.sentence}" for step in control]) < 0.2
    assert all(np.array_equal(a.streams["text"], b.streams["text"]) for a, b in zip(plain, control, strict=True))


def test_a_seeded_subset_is_stable(tmp_path):
    dataset = sample_dataset(tmp_path, 40, shard_size=7)

    def ids(seed):
        return [id_ for piece in dataset.pieces("train", 10, seed) for id_ in piece.read()["id"].to_pylist()]

    assert len(set(ids(0))) == 10
    assert ids(0) == ids(0) != ids(1)


def test_a_damaged_shard_is_refused(tmp_path):
    (piece,) = sample_dataset(tmp_path, 10).pieces("train")
    piece.file.write_bytes(piece.file.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        piece.read()


def test_s3_gives_the_same_dataset_as_a_folder(source, bucket, tmp_path):
    (locate(bucket) / "raw/recipes.jsonl").write_bytes(source.read_bytes())
    remote = prepared(f"{bucket}/raw", f"{bucket}/store")
    assert remote.manifest.fingerprint == prepared(source, tmp_path / "store").manifest.fingerprint


@pytest.mark.parametrize(
    ("folder", "options", "sizes"),
    [
        ("recipe1m_sample", {}, [1, 0, 0]),
        ("recipes", {"limit": 50, "val_share": 0, "test_share": 0}, [50, 0, 0]),
        ("captaincook4d", {}, [212, 62, 109]),
    ],
)
def test_real_sources(folder, options, sizes, tmp_path):
    dataset = prepared(real(folder), tmp_path, **options)
    assert [dataset.size(split) for split in SPLITS] == sizes
    assert dataset.manifest.options["join_names"] == (folder == "recipe1m_sample")


def test_shards_hold_what_a_single_record_is_given_for_prediction(tmp_path):
    def videos():
        for index, video in enumerate(sample_procedures(8)):
            video.steps[0].sentence, video.steps[1].transcript = "", "now then"
            for step in video.steps if index < 4 else ():
                step.streams = {}
            yield video

    for joins_names in (False, True):
        dataset = make_dataset(tmp_path, videos(), f"joined-{joins_names}", join_names=joins_names, shard_size=3)
        encode_text(expected := list(videos()), load_encoder("hashing"), joins_names)
        widths = {name: stream.width for name, stream in dataset.manifest.streams.items()}
        assert read(dataset, "train", list(widths)).to_pylist() == to_table(expected, widths).to_pylist()


def test_select_reads_only_the_shards_that_hold_the_ids(tmp_path):
    dataset = sample_dataset(tmp_path, 40, shard_size=7)
    first, *middle, last = dataset.pieces("train")
    ids = [last.read()["id"][0].as_py(), first.read()["id"][-1].as_py()]
    without_index = Dataset(dataset.root, dataset.manifest.model_copy(update={"ids_path": None}))
    expected = without_index.select(ids)
    for piece in middle:
        piece.file.delete()
    assert dataset.select(ids) == expected
    assert expected["id"].to_pylist() == ids
    assert len(dataset.select([])) == 0


def test_the_command_names_what_was_dropped_once(source, capsys):
    printed = run(capsys, "prepare", "--source", source, "--encoder", "hashing", "--workers", 0)
    assert (printed.out + printed.err).count("no_steps") == 1
