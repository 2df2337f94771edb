import numpy as np

from raycipe.evaluation.generation import donors_for, with_others_features
from raycipe_models.records import Procedure, Step, from_table
from tests.support.datasets import make_dataset


def test_every_step_sees_another_dish_though_each_shard_holds_only_one(tmp_path):
    def video(number):
        steps = [Step("stir", streams={"video": np.full((1, 2), number)}) for _ in range(1 + number % 3)]
        return Procedure(f"v{number}", [*steps, Step("serve")], [], dish=f"dish {number // 3}", split="test")

    shards = make_dataset(tmp_path, map(video, range(12)), shard_size=3).pieces("test")
    for dish, piece in enumerate(shards):
        shown = from_table(with_others_features(piece.read(["video"]), donors_for(piece, shards, ["video"]), 0))
        for record in shown:
            (donor,) = {int(step.streams["video"][0, 0]) for step in record.steps[:-1]}
            assert donor // 3 != dish
            assert "video" not in record.steps[-1].streams
