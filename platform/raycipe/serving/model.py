"""A trained model, loaded from nothing but the store or an exported folder."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.formats.results import StepResult
from raycipe.registry.exported import RECORD, exported_folder, read_exported
from raycipe.registry.model_files import task_from_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.runs.best import Best, run_meant
from raycipe.serving.bridge import Bridge, describe, interchangeable
from raycipe.serving.generation import (
    DescribedStep,
    NextSteps,
    checked_recipe,
    look_ahead,
    next_steps_of_many,
    watch,
)
from raycipe.serving.inputs import Ingredients, Inputs, Observations, ingredient_lines
from raycipe.serving.untuned import load_untuned, untuned_name
from raycipe.storage.location import locate
from raycipe.storage.store import StoreLike
from raycipe.utils.versions import task_versions
from raycipe_models.task import AnyTask

if TYPE_CHECKING:
    from raycipe.inference.one_video import VideoCaptioner


log = logging.getLogger(__name__)


class Model:
    def __init__(
        self, task: AnyTask, version: Version, ref: str, bridge: Bridge | None = None, store: StoreLike = None
    ) -> None:
        self.task, self.version, self.ref, self.bridge, self.store = task, version, ref, bridge, store
        self._captioners: dict[object, VideoCaptioner] = {}

    @property
    def synthetic(self) -> bool:
        return self.version.synthetic

    @property
    def beam(self) -> int:
        """The beam width that it was validated with."""
        return self.version.lineage.config["validation"]["beam"]

    def check_dataset(self, dataset: Dataset, streams: Sequence[str] | None = None) -> None:
        """Refuse a dataset whose features, under their own names or `streams`, are not the kind trained on."""
        trained = self.task.assets.streams
        own, streams = self.task.config.streams, [streams] if isinstance(streams, str) else streams
        if streams and len(streams) != len(own):
            raise UserError(f"{self.ref} reads {len(own)} stream(s) ({', '.join(own)}), not {len(streams)}")
        for name, given in zip(own, streams or own, strict=True):
            offered = dataset.manifest.streams.get(given)
            if offered is None:
                has = ", ".join(dataset.manifest.streams)
                raise UserError(f"{self.ref} needs the stream {given!r}, but the dataset {dataset.name} has: {has}")
            if given == "text" and self.task.predicts == "caption":
                raise UserError("a captioner cannot read the `text` stream: it encodes the very sentence to be written")
            if not self.task.reads_features and given != "text":
                raise UserError(f"{self.ref} reads the steps' words. For {given}, fine-tune it with --stream {given}")
            if self.task.reads_features and not interchangeable(trained[name], offered):
                raise UserError(
                    f"{self.ref} was trained on features {describe(trained[name])}, but {given!r} in {dataset.name} "
                    f"is {describe(offered)}. Prepare the data as the model's was"
                )

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self)

    def predict(self, ingredients: Ingredients, steps: Observations = (), k: int = 5, seed: int = 0) -> list[str]:
        """`k` distinct candidates for the next step, the best first. A step is its text, or a picture's or clip's path.

        They repeat only if the model cannot write `k` different sentences.
        """
        return _filled(self.look_ahead(ingredients, steps, k, seed=seed).candidates, k)

    def predict_many(
        self, recipes: Iterable[tuple[Ingredients, Observations]], k: int = 5, seed: int = 0, batch_size: int = 16
    ) -> list[list[str]]:
        """`predict` for each pair of ingredients and steps, `batch_size` of them at a time."""
        return [_filled(found, k) for found in next_steps_of_many(self.inputs, recipes, k, seed, batch_size)]

    def check_recipe(self, ingredients: Ingredients, steps: Observations = ()) -> None:
        """Raise `UserError` for a malformed request, so that a server can keep it out of a batch."""
        checked_recipe(ingredients, steps)

    def look_ahead(
        self, ingredients: Ingredients, steps: Observations = (), k: int = 5, roll: int = 0, seed: int = 0
    ) -> NextSteps:
        """As `predict`, with captions of the pictures and clips, and the recipe rolled forward by `roll` steps."""
        return look_ahead(self.inputs, ingredients, steps, k, roll, seed)

    def caption(
        self,
        path: str | PathLike[str],
        ingredients: Ingredients = (),
        *,
        steps: Iterable[Sequence[float]] = (),
        finder: "Model | None" = None,
        **settings: Any,
    ) -> list[StepResult]:
        """The timed steps of one video, subtitle file or feature file, as `infer` gives them. No Ray is started.

        `steps` are pairs of seconds. Without them, `finder` or the changes of scene decide. `settings` are those of
        `InferConfig`, such as `fps` or `whisper`.
        """
        from raycipe.inference.given import given_in
        from raycipe.inference.one_video import VideoCaptioner, kind_of

        if not (self.task.predicts == "caption" or self.task.can_describe):
            remedy = "Use a captioner" + ", and give this one as its finder" * (self.task.predicts == "steps")
            raise UserError(f"{self.ref} writes no captions. {remedy}")
        if finder is not None and not (isinstance(finder, Model) and finder.task.predicts == "steps"):
            raise UserError("finder must be a model that finds steps, as raycipe.load gives it")
        times = (
            steps if isinstance(steps, str) else [list(s) if isinstance(s, tuple | np.ndarray) else s for s in steps]
        )
        given = given_in({"steps": times, "ingredients": ingredient_lines(ingredients)}, "caption")
        file = locate(path)
        key = kind_of(file), finder, repr(sorted(settings.items()))
        if key not in self._captioners:  # only the last is kept, as each holds encoders
            self._captioners = {key: VideoCaptioner([self, *filter(None, [finder])], key[0], settings)}
        return self._captioners[key](file, given.of_rows([given], "caption"))

    def watch(
        self,
        ingredients: Ingredients,
        clips: Sequence[np.ndarray],
        bridge: Bridge | None = None,
        k: int = 3,
        seed: int = 0,
    ) -> list[DescribedStep]:
        """A caption and `k` next steps for each clip's feature rows. Get the bridge from `bridge_for`."""
        steps = [self.inputs.seen(rows, bridge or self.bridge) for rows in clips]
        return watch(self.inputs, ingredients, steps, k, seed)

    def ingredient_vocabulary(self) -> list[str]:
        return self.task.known_ingredients()


def _filled(distinct: list[str], k: int) -> list[str]:
    return [distinct[index % len(distinct)] if distinct else "" for index in range(k)]


def load(ref: str | PathLike[str], store: StoreLike = None, device: str = "cpu", prompt: str | None = None) -> Model:
    """`gepsan:3`, `gepsan@best`, an exported folder, or a run's best checkpoint. Each file's checksum is checked.

    `hf:NAME` is a Hugging Face model as it is, which gets `prompt` in place of the default one.
    """
    if isinstance(ref, str) and (name := untuned_name(ref)):
        task, version, ref = load_untuned(name, prompt)
        return Model(task.to(device), version, ref, store=store)
    ref, version, read_files = find_model(ref, store)
    files = read_files()
    trained, given = version.lineage.versions, task_versions(version.task)
    if "task_sha256" in trained and given and given["task_sha256"] != trained["task_sha256"]:
        log.warning("warning: %s is not the code that %s was trained with", given["task_file"], ref)
    return Model(task_from_files(files, ref).to(device), version, ref, Bridge.from_files(files, ref), store)


def find_model(ref: str | PathLike[str], store: StoreLike) -> tuple[str, Version, Callable[[], dict[str, bytes]]]:
    """What a reference means now: one without an alias, its record, and a function that reads its files."""
    ref = str(locate(ref)) if isinstance(ref, PathLike) else ref
    folder = exported_folder(ref, store)
    if not (folder and (folder / RECORD).is_file()) and (run := run_meant(ref, store)):
        best = Best.of(run)
        return best.ref, best.version, best.files
    if folder:
        version, files = read_exported(folder)
        return str(folder), version, lambda: files
    registry = Registry(store)
    version = registry.resolve(ref)
    return version.ref, version, lambda: registry.files(version)


def load_all(refs: Sequence[str], store: StoreLike, prompt: str | None) -> list[Model]:
    if prompt is not None and not any(map(untuned_name, refs)):
        raise UserError("--prompt is for a model given as hf:NAME. A trained model has its own: leave it out")
    return [load(ref, store, prompt=prompt) for ref in refs]


def load_again(ref: str, checksum: str, store: StoreLike, device: str, prompt: str | None = None) -> Model:
    """In a worker, the very model that its job began with."""
    model = load(ref, store, device, prompt)
    check_unchanged(ref, checksum, model.version.checksum)
    return model


def check_unchanged(ref: str, before: str, now: str | None) -> None:
    """By checksum. An exported folder may be overwritten, and a run under way may save a better checkpoint."""
    if now != before:
        raise UserError(f"{ref} was replaced while this job ran: run the job again")
