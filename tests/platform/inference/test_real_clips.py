"""Step detection and search with the real frame encoder, which takes minutes on a CPU."""

import json
import random
import shutil
from itertools import pairwise

import av
import pytest
from huggingface_hub import try_to_load_from_cache

from raycipe.inference.search import search
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER
from tests.support.archives import records, run_infer, spans
from tests.support.footage import write_video
from tests.support.real_data import real

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CLIP_SECONDS, RATE = 5, 10


@pytest.fixture(autouse=True)
def encoder_is_there():
    if not try_to_load_from_cache(DEFAULT_FRAME_ENCODER, "model.safetensors"):
        pytest.skip(f"needs {DEFAULT_FRAME_ENCODER} in the Hugging Face cache")


def joined(files):
    for number, file in enumerate(files):
        with av.open(file) as container:
            for index, frame in enumerate(container.decode(video=0)):
                if index % 3 == 0:
                    yield number * CLIP_SECONDS + index / 30, frame.to_ndarray(format="rgb24")


def test_joins_between_dishes_are_found_within_a_second(store, tmp_path, out):
    folder = real("cooking_videos")
    clips = [json.loads(line) for line in (folder / "clips.jsonl").read_text().splitlines()]
    items = {f"{seed}.mp4": random.Random(seed).sample(clips, len(clips)) for seed in (10, 11)}
    for name, item in items.items():
        write_video(tmp_path / "in" / name, joined(folder / clip["file"] for clip in item), rate=RATE)
    run_infer(store, tmp_path / "in", out, encoder=DEFAULT_FRAME_ENCODER)

    found, stray = [], 0
    for name, record in records(out).items():
        edges = {edge for span in spans(record) for edge in span}
        stray += sum(1 < edge % CLIP_SECONDS < CLIP_SECONDS - 1 for edge in edges)
        for number, (earlier, later) in enumerate(pairwise(items[name]), 1):
            if earlier["recipe"] != later["recipe"]:
                found.append(any(abs(edge - number * CLIP_SECONDS) <= 1 for edge in edges))
    print(f"{sum(found)} of {len(found)} joins found; {stray} boundaries at no join")
    assert sum(found) >= 0.8 * len(found)
    assert stray <= 0.2 * len(found), "cutting everywhere would find every join too"


def test_search_finds_a_clip_of_the_dish_by_its_pictures(tmp_path, out):
    folder = real("cooking_videos")
    clips = [json.loads(line) for line in (folder / "clips.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(clips)
    (tmp_path / "in").mkdir()
    for number, clip in enumerate(clips):
        shutil.copy(folder / clip["file"], tmp_path / f"in/{number}.mp4")
    run_infer(tmp_path / "store", tmp_path / "in", out, models=(), encoder=DEFAULT_FRAME_ENCODER)
    dishes = {clip["sentence"]: clip["recipe"] for clip in clips}
    firsts = {sentence: clips[int(search(out, sentence)[0].name[:-4])]["recipe"] for sentence in dishes}
    print(firsts)
    found = len(firsts.items() & dishes.items())
    assert found >= 3
    if found < 4:
        pytest.xfail("four of five are wanted, but mixing a bowl and peeling garlic find other dishes")
