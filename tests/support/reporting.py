"""A sweep's records and an archive's results, written without running either."""

import io
import math
import random

from PIL import Image

from raycipe.evaluation.evaluate import Generation
from raycipe.evaluation.options import Scoring
from raycipe.formats.results import ModelUsed, OutputRecord, StepResult, VideoResult
from raycipe.inference.output import OutputFolder
from raycipe.storage.documents import now
from raycipe.storage.location import locate
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import FULL, SweepFolder, SweepRecord, Trial

MARKUP = '</script><img src="x" onerror="document.title=1"><b id="made">$x^{$ & {{ 7 * 7 }}<!--'
QUICK = {"generation": Generation(workers=0), "scoring": Scoring(meteor=False, resamples=20)}
MODELS = [ModelUsed(ref="gepsan:1", task="gepsan", writes=["caption", "next"], sha256="0", synthetic=False)]


def write_sweep(store, name, statuses, dataset="made"):
    """The objective depends on beta alone, and is best at the smallest."""
    config = SweepConfig.load()
    folder, draw = SweepFolder(store.folder("sweep", name)), random.Random(0)
    record = SweepRecord(created=now(), settings=config.fixed_settings(), dataset=dataset, data_fingerprint="0")
    record.write(folder.root / "sweep.json")
    folder = folder.claim({})
    for id, status in enumerate(statuses):
        params = {
            key: draw.choice(dimension.choice) if dimension.choice else draw.uniform(*dimension.extremes)
            for key, dimension in config.space.items()
        }
        value = 20 - 5 * math.log(params["model.beta"])
        reached = {"complete": [200, 600, FULL], "pruned": [200]}.get(status, [])
        trial = Trial(id=id, params=params, run=f"{name}-trial-{id}", status=status, sweep_seconds=60 * id)
        trial.reports = {progress: value * (progress / FULL) ** 0.2 for progress in reached}
        trial.steps, trial.message = trial.progress, MARKUP * (status == "failed")
        folder.save(trial)
    return folder


def new_archive(place):
    folder = OutputFolder(locate(place))
    folder.begin(OutputRecord(models=MODELS, settings={}, exports=[]), afresh=True)
    return folder


def video_result(name, captions, proposals=("serve it warm",)):
    steps = [
        StepResult(start=10 * index, end=10 * index + 8, caption=caption, next=list(proposals), confidence=0.5)
        for index, caption in enumerate(captions)
    ]
    return VideoResult(
        path=f"/videos/{name}",
        name=name,
        duration=10 * len(steps) + 5,
        steps=steps,
        boundaries="detected",
        left_out=[],
        ingredients=["salt"],
        ingredients_source="guessed",
        speech="none",
        notes=[],
        models=MODELS,
        fingerprint="0",
    )


def jpeg():
    file = io.BytesIO()
    Image.new("RGB", (192, 108), "tan").save(file, "JPEG")
    return file.getvalue()
