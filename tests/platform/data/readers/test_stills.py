import json

import numpy as np
import pytest
from PIL import Image

from raycipe.errors import UserError
from raycipe.media.pictures import read_picture
from raycipe.storage.location import locate
from raycipe_models.encoders.loading import load_frame_encoder
from tests.support.datasets import prepare_files, records_of
from tests.support.footage import scene
from tests.support.real_data import real
from tests.support.video_files import write

ENCODER = load_frame_encoder("hashing")
TABLE = """video,start,end,sentence,Image
tea,0,5,boil water,pictures/0.png
tea,5,9,add tea,pictures\\1.png
tea,5,9,add tea,pictures/2.png
tea,9,12,wait,
tea,12,14,stir,pictures/gone.png
tea,14,15,pour,pictures/broken.png
tea,15,16,sip,https://example.com/sip.png
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "raw/pictures/broken.png", "not a picture")
    for seed in range(3):
        Image.fromarray(scene(seed)).save(tmp_path / f"raw/pictures/{seed}.png")
    return write(tmp_path / "raw/steps.csv", TABLE).parent


def rows_of(folder, *seeds):
    files = [locate(folder / f"pictures/{seed}.png") for seed in seeds]
    return ENCODER.encode_frames(np.stack([read_picture(file, ENCODER.info) for file in files]))


@pytest.mark.parametrize("source", [".", "steps.csv"])
def test_each_picture_is_a_row_of_its_step_and_faults_are_counted(folder, tmp_path, source):
    dataset = prepare_files(tmp_path / "store", folder / source)
    steps = records_of(dataset)["tea"].steps
    assert ["video" in step.streams for step in steps] == [True, True, False, False, False, False]
    np.testing.assert_array_equal(steps[0].streams["video"], rows_of(folder, 0))
    np.testing.assert_array_equal(steps[1].streams["video"], rows_of(folder, 1, 2))
    assert dataset.manifest.adjusted.counts == {"missing_picture": 2, "unreadable_picture": 1}
    stream = dataset.manifest.streams["video"]
    assert (stream.encoder, stream.frame_rate) == (ENCODER.info, None)


def test_a_phones_heic_picture_is_counted_as_unreadable(folder, tmp_path):
    (folder / "pictures/broken.png").rename(folder / "pictures/broken.HEIC")
    write(folder / "steps.csv", TABLE.replace("broken.png", "broken.HEIC"))
    assert prepare_files(tmp_path / "store", folder).manifest.adjusted.counts["unreadable_picture"] == 1


def test_a_changed_picture_makes_another_dataset_and_s3_the_same(folder, tmp_path, bucket):
    first = prepare_files(tmp_path / "store", folder)
    for info in locate(folder).files():
        (locate(bucket) / info.location.relative_to(locate(folder))).write_bytes(info.location.read_bytes())
    assert prepare_files(tmp_path / "store", f"{bucket}/steps.csv").manifest.fingerprint == first.manifest.fingerprint
    Image.fromarray(scene(7, 128, 96)).save(folder / "pictures/0.png")
    assert prepare_files(tmp_path / "store", folder).manifest.fingerprint != first.manifest.fingerprint


def test_stills_of_some_steps_join_the_full_annotations(folder, tmp_path):
    video = {"timestamps": [[0, 2], [2, 5], [5, 9]], "sentences": ["a", "b", "c"], "ingredients": ["tea"]}
    full = write(tmp_path / "test.json", {"tea": video})
    still = {"file": "../raw/pictures/1.png", "video_id": "tea", "subset": "val", "segment": [2, 5], "sentence": "B"}
    stills = write(tmp_path / "tables/frames.jsonl", still)
    tea = records_of(prepare_files(tmp_path / "store", stills, full))["tea"]
    assert (tea.split, tea.ingredients) == ("test", ["tea"])
    assert ["video" in step.streams for step in tea.steps] == [False, True, False]
    np.testing.assert_array_equal(tea.steps[1].streams["video"], rows_of(folder, 1))

    write(stills, still | {"segment": [3, 5]})
    with pytest.raises(UserError, match="conflicting_steps"):
        prepare_files(tmp_path / "store", stills, full)


def test_pictures_can_be_skipped_and_an_encoder_without_any_is_refused(folder, tmp_path):
    dataset = prepare_files(tmp_path / "store", folder, skip_footage=True)
    assert (list(dataset.manifest.streams), dataset.manifest.adjusted.counts) == (["text"], {})
    with pytest.raises(UserError, match="none were found"):
        prepare_files(tmp_path / "store", write(tmp_path / "moved/steps.csv", TABLE), frame_encoder="hashing")


@pytest.mark.slow
def test_youcook2s_stills_go_to_their_step_index(tmp_path):
    sources = [real(f"youcook2_{part}") for part in ("frames", "official", "ingredients")]
    dataset = prepare_files(tmp_path, *sources)
    videos = records_of(dataset)
    stills = map(json.loads, (sources[0] / "frames.jsonl").read_text().splitlines())
    named = {(still["video_id"], still["step"]) for still in stills if still["video_id"] in videos}
    assert named == {(v.id, n) for v in videos.values() for n, step in enumerate(v.steps) if "video" in step.streams}
    assert (len(named), dataset.size("val"), dataset.size("test")) == (1779, 100, 329)
