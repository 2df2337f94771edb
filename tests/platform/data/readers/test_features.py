import h5py
import numpy as np
import pytest

from raycipe.data.options import PrepareConfig
from raycipe.data.readers.durations import Duration, is_duration_file, read_durations
from raycipe.data.readers.features import attach_features, clip_rows
from raycipe.errors import UserError
from raycipe.storage.location import locate
from tests.support.real_data import real
from tests.support.video_files import opened, sorted_out, video, write


def numbered(rows, width=3):
    """Row n holds n + 1, so that it can be told from the others and from zeros."""
    return np.arange(1.0, rows + 1)[:, None].repeat(width, axis=1)


def attached(videos, features, **options):
    return sorted_out(attach_features(iter(videos), PrepareConfig(features=str(features), **options)))


def rows_of(video):
    return [(step.streams["video"][:, 0] - 1).tolist() if step.streams else None for step in video.steps]


def save_pair(folder, id_, rows, flow_rows=None):
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{id_}_resnet.npy", numbered(rows, 4))
    np.save(folder / f"{id_}_bn.npy", -numbered(flow_rows or rows, 2))


@pytest.mark.parametrize("place", ["flag", "features", "sources"])
def test_pairs_follow_the_videos_own_frame_rate(tmp_path, place):
    save_pair(tmp_path / "features" / "validation", "-a_b", 200)
    path = write(tmp_path / place / "frames.csv", "-a_b,104.0,2600\r\n")
    options = {"durations": str(path)} if place == "flag" else {"sources": (str(tmp_path / "sources"),)}

    videos, reasons = attached([video("-a_b", (100, 101), (1, 90))], tmp_path / "features", **options)

    # At 25 frames a second, rows are 0.52 seconds apart.
    assert rows_of(videos["-a_b"]) == [[192, 193, 194, 195], list(range(1, 175))]
    rows = videos["-a_b"].steps[0].streams["video"]
    assert (rows[0].tolist(), rows.dtype, reasons) == ([193] * 4 + [-193] * 2, np.float32, {})


@pytest.mark.parametrize(
    ("start", "end", "rows", "expected"),
    [(1, 2, 10, (2, 5)), (1.1, 1.2, 10, (2, 4)), (4.6, 5, 10, (8, 10)), (0, 0.2, 1, (0, 1))],
)
def test_row_rule(start, end, rows, expected):
    assert clip_rows(start, end, 0.5, rows) == slice(*expected)


def save_npy(folder, arrays):
    for id_, array in arrays.items():
        np.save(folder / f"{id_}.npy", array)


def save_npz_each(folder, arrays):
    for id_, array in arrays.items():
        np.savez(folder / f"{id_}.npz", features=array, fps=1)


def save_npz_keyed(folder, arrays):
    np.savez_compressed(folder / "all.npz", **arrays)


def save_hdf5(folder, arrays):
    with h5py.File(folder / "all.h5", "w") as file:
        file.update(arrays)


def save_hdf5_groups(folder, arrays):
    for number, (id_, array) in enumerate(arrays.items()):
        with h5py.File(folder / f"part{number}.hdf5", "w") as file:
            file[f"v_{id_}/c3d"] = array


LAYOUTS = pytest.mark.parametrize("save", [save_npy, save_npz_each, save_npz_keyed, save_hdf5, save_hdf5_groups])


@LAYOUTS
def test_per_step(tmp_path, save):
    save(tmp_path, {"a": numbered(3), "b": numbered(1)})
    videos, _ = attached([video("a", (0, 1), (5, 4), (6, 7)), video("b.mp4", (0, 1))], tmp_path)
    assert [rows_of(video) for video in videos.values()] == [[[0], None, [2]], [[0]]]


@LAYOUTS
@pytest.mark.parametrize(("duration", "options"), [(10, {}), (None, {"feature_fps": 2})])
def test_per_frame(tmp_path, save, duration, options):
    save(tmp_path, {"a": numbered(20)})
    videos, _ = attached([video("a", (1, 2), (3, 3), (9, 10), duration=duration)], tmp_path, **options)
    assert rows_of(videos["a"]) == [[2, 3, 4], None, [18, 19]]


def test_annotations_and_features_in_s3(tmp_path, bucket):
    write(tmp_path / "steps.csv", "video,start,end,sentence\na,1,2,Stir\nb,0,1,Pour\n")
    write(tmp_path / "durations.csv", "a,5,150\n")
    save_pair(tmp_path, "a", 10)
    save_hdf5(tmp_path, {"b": numbered(1)})
    for path in tmp_path.iterdir():
        (locate(bucket) / path.name).write_bytes(path.read_bytes())

    first, second = opened(bucket)[0].records

    assert rows_of(attached([first], bucket)[0]["a"]) == [[2, 3, 4]]
    assert rows_of(attached([second], bucket)[0]["b"]) == [[0]]


def test_one_file_as_the_source(tmp_path):
    save_hdf5(tmp_path, {"a": numbered(1)})
    assert rows_of(attached([video("a", (0, 1))], tmp_path / "all.h5")[0]["a"]) == [[0]]


def test_a_duration_file_gives_the_rate_and_clips_segments(tmp_path):
    save_npy(tmp_path, {"a": numbered(10)})
    write(tmp_path / "lengths.csv", "video,duration\na,10\n")
    videos, reasons = attached([video("a", (8, 12), (13, 14))], tmp_path)
    assert rows_of(videos["a"]) == [[8, 9], None]
    assert reasons == {"segment_clipped": 1, "segment_outside_video": 1}


def test_features_that_end_early_are_reported(tmp_path, caplog):
    save_npy(tmp_path, {"a": numbered(10)})
    videos, reasons = attached([video("a", (8, 20), (30, 40), duration=60)], tmp_path, feature_fps=1)
    assert rows_of(videos["a"]) == [[8, 9], None]
    assert reasons == {"segment_clipped_to_features": 1, "segment_outside_features": 1}
    assert "spans 10 seconds" in caplog.text


def test_every_fault_is_named_in_one_error(tmp_path):
    faulty = {
        "wide": (numbered(2, 4), "has width 4, but"),
        "nan": (np.array([[1, 1, 1], [1, np.nan, 1]]), "has NaN values in 1 of 2 rows, first in row 1"),
        "huge": (np.full((2, 3), 1e300), "has infinite values"),
        "rowless": (np.zeros((0, 3)), "is empty"),
        "flat": (np.ones(3), "has the shape [3]"),
        "words": (np.array([["a"]]), "holds <U1 values"),
        "pickled": (np.array([{}], object), "holds pickled objects"),
    }
    save_npy(tmp_path, {"good": numbered(2), "fine": numbered(2)} | {id_: bad for id_, (bad, _) in faulty.items()})
    (tmp_path / "blank.npy").touch()
    (tmp_path / "cut.npy").write_bytes((tmp_path / "good.npy").read_bytes()[:-8])
    (tmp_path / "broken.h5").write_text("not HDF5")
    save_pair(tmp_path, "uneven", 5, 4)
    np.save(tmp_path / "half_resnet.npy", numbered(2))
    np.savez(tmp_path / "several.npz", x=numbered(2), y=numbered(2))
    save_npy(tmp_path, {"twice": numbered(2)})
    save_npz_each(tmp_path, {"twice": numbered(2)})
    ids = [*faulty, "good", "fine", "blank", "cut", "uneven", "half", "several", "twice", "absent"]

    with pytest.raises(UserError) as caught:
        attached([video(id_, (0, 1), (2, 3)) for id_ in ids], tmp_path)

    for part in [f"{id_}.npy {message}" for id_, (_, message) in faulty.items()] + [
        "15 faults",
        "blank.npy is an empty file",
        "cut.npy is damaged",
        "broken.h5 is damaged",
        "uneven_resnet.npy has 5 rows",
        "half_bn.npy is missing",
        "several.npz holds the arrays ['x', 'y']",
        "twice.npz are for the same video",
        "video absent has no features",
        "--skip-missing-features",
    ]:
        assert part in str(caught.value)


def test_missing_videos_are_listed_in_part_or_skipped(tmp_path):
    save_npy(tmp_path, {"v0": numbered(1)})
    videos = [video(f"v{number}", (0, 1)) for number in range(26)]
    with pytest.raises(UserError, match=r"(?s)25 faults.*v20 has no features\n  and 5 more"):
        attached(videos, tmp_path)
    kept, reasons = attached(videos, tmp_path, skip_missing_features=True)
    assert (list(kept), reasons) == (["v0"], {"missing_features": 25})
    with pytest.raises(UserError, match="No video has features"):
        attached(videos[1:], tmp_path, skip_missing_features=True)


def test_features_that_came_with_the_steps_stay_unless_a_file_replaces_them(tmp_path):
    save_npy(tmp_path, {"a": numbered(1)})
    videos = [video(id_, (0, 1)) for id_ in "ab"]
    for each in videos:
        each.steps[0].streams["video"] = numbered(1) + 7
    assert [rows_of(video) for video in attached(videos, tmp_path)[0].values()] == [[[0]], [[7]]]


@pytest.mark.parametrize(
    ("rows", "duration", "options", "message"),
    [
        ((9, 9), None, {}, "a.npy has 9 rows for 2 steps.*--feature-fps.*--durations"),
        ((1, 1), 10, {}, "a.npy has 1 rows for 2 steps.*--feature-rows frame"),
        ((2, 3), 10, {}, "b.npy has 3 rows for 2 steps.*--feature-rows step or frame"),
        ((2, 3), 10, {"feature_rows": "step"}, "b.npy has 3 rows for 2 steps.*needs one a step"),
        ((2, 2), None, {"feature_rows": "frame"}, "no known rate"),
        ((2, 2), None, {"feature_rows": "step", "feature_fps": 2}, "Leave it out"),
    ],
)
def test_an_unclear_layout_names_the_flag(tmp_path, rows, duration, options, message):
    save_npy(tmp_path, {id_: numbered(count) for id_, count in zip("ab", rows, strict=True)})
    with pytest.raises(UserError, match=message):
        attached([video(id_, (0, 1), (2, 3), duration=duration) for id_ in "ab"], tmp_path, **options)


def test_frames_can_be_forced(tmp_path):
    save_npy(tmp_path, {"a": numbered(2)})
    videos, _ = attached([video("a", (0, 1), (1, 2), duration=2)], tmp_path, feature_rows="frame")
    assert rows_of(videos["a"]) == [[0, 1], [0, 1]]


def test_pairs_need_frame_counts(tmp_path):
    save_pair(tmp_path, "a", 20)
    with pytest.raises(UserError, match=r"--durations.*--feature-fps"):
        attached([video("a", (0, 1), duration=10)], tmp_path)


def test_a_source_without_arrays_is_named(tmp_path):
    with pytest.raises(UserError, match="is empty"):
        attached([], tmp_path)
    write(tmp_path / "a.mat", "")
    with pytest.raises(UserError, match="has no feature files"):
        attached([], tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "a,46.5,1377\n",
        "id,fps,duration,frames\na,30,46.5,1377\n",
        "\ufeffvid_id,duration,total_frame\r\n\r\na,46.5,1377.0\r\n",
        "Lengths;;\nFrames;Video;Duration\n1.377;a;46,5\n",
    ],
)
def test_duration_files(tmp_path, text):
    location = locate(write(tmp_path / "lengths.csv", text))
    assert is_duration_file(location)
    assert read_durations([location]) == {"a": Duration(46.5, 1377)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,10,300\na,11,300\n", "line 2 gives a another length"),
        ("a,n/a,300\nb,10,300\n", "line 1: 'n/a' is not a time"),
        ("a,0,300\n", "above zero"),
        ("a,10,29.97\n", "whole number of frames"),
        ("a,10,300\nb,long,300\n", "line 2: 'long' is not a time"),
        ("video,duration\n", "no durations"),
    ],
)
def test_bad_duration_files(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_durations([locate(write(tmp_path / "durations.csv", text))])


def test_real_duration_files_agree():
    files = [file.location for file in locate(real("youcook2_official")).files()]
    durations = read_durations(filter(is_duration_file, files))
    spacings = [duration.row_seconds for duration in durations.values()]
    assert (len(durations), round(min(spacings), 3), round(max(spacings), 3)) == (2000, 0.5, 0.557)
