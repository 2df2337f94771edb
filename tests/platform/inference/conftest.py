import pytest

from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from tests.support.archives import BRIEFLY, tiny_gepsan
from tests.support.footage import scenes, write_video
from tests.support.training import train_tiny


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """With `gepsan`, trained on text, and `svpc`, trained on the frames and subtitles of video files."""
    store, videos = tmp_path_factory.mktemp("store"), tmp_path_factory.mktemp("training")
    tiny_gepsan(store)
    rows = ["video,start,end,sentence,split,ingredients"]
    for index in range(6):
        write_video(videos / f"v{index}.mp4", scenes(2, 3, first=index))
        (videos / f"v{index}.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nNow the eggs\n")
        split = "train" if index < 4 else "val"
        rows += [f"v{index},0,2,crack the eggs,{split},eggs; salt", f"v{index},2,5,add the salt,,"]
    (videos / "steps.csv").write_text("\n".join(rows))
    dataset = prepare(PrepareConfig(sources=(str(videos),), name="filmed", encoder="hashing", workers=0), store)
    train_tiny(store, dataset, "svpc", **BRIEFLY, register="svpc", **{"model.streams": ["video", "speech"]})
    return store


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "videos/a.mp4", scenes(4, 5))
    write_video(tmp_path / "videos/b.mkv", scenes(3, first=7))
    return tmp_path / "videos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
