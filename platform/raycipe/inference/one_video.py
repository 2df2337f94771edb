"""`infer`'s stages on one file, in this process, with models that are loaded already."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

from raycipe.errors import UserError
from raycipe.formats.results import Failure, StepResult
from raycipe.inference.archive import SUFFIXES, Archive
from raycipe.inference.config import InferConfig, Kind
from raycipe.inference.describe import Describer
from raycipe.inference.given import Given
from raycipe.inference.infer import setup_for_new_folder
from raycipe.inference.models import ModelSet
from raycipe.inference.output import OutputFolder
from raycipe.inference.pending import survey, with_tracks
from raycipe.inference.stages import Decode, Encode
from raycipe.inference.work import CacheState, Message, WorkItem
from raycipe.media.features import sampling_for
from raycipe.media.video import BadVideo, SoundChunk
from raycipe.serving.model import Model
from raycipe.storage.configs import validated
from raycipe.storage.location import Location, locate
from raycipe.storage.store import open_store

log = logging.getLogger(__name__)

_OF_A_JOB = {*SUFFIXES, "out", "models", "prompt", "exports", "limit", "dry_run", "overwrite", "cache", "workers"}


def kind_of(file: Location) -> Kind:
    if not file.is_file():
        raise UserError(f"there is no file at {file}. For a folder of videos, use raycipe.infer")
    for kind, suffixes in SUFFIXES.items():
        if file.name.lower().endswith(suffixes):
            return kind
    raise UserError(f"{file} is not a video, a subtitle file or a feature file, to judge by its name")


class VideoCaptioner:
    """Keeps its encoders for the next video. A video's features are not kept."""

    def __init__(self, models: Sequence[Model], kind: Kind, settings: Mapping[str, Any]) -> None:
        if unfit := settings.keys() & _OF_A_JOB:
            raise UserError(f"{min(unfit)} is a setting of a whole job: use raycipe.infer")
        self.device, store = str(models[0].task.device), open_store(models[0].store)
        with TemporaryDirectory(prefix="raycipe-") as scratch:
            config = validated(InferConfig, {**settings, kind: scratch, "out": scratch, "thumbnails": 0})
            model_set = ModelSet.of(config, store, models)
            self.setup = setup_for_new_folder(config, store, locate(scratch), model_set)
        own = model_set.encoder.precision if model_set.encoder else None
        self.precision = config.precision if own and config.precision != "auto" else own
        self.describe = Describer(self.setup, self.device, models)

    def __call__(self, file: Location, given: Given) -> list[StepResult]:
        with TemporaryDirectory(prefix="raycipe-") as scratch:
            setup = replace(self.setup, cache=locate(scratch))
            (found,) = survey(Archive(file, setup.config.kind), setup, setup.job, OutputFolder(setup.cache))
            try:
                if not isinstance(found, WorkItem):
                    raise BadVideo(found.reason if found else "it was passed over")
                item = replace(found, video=replace(found.video, given=given))
                result = self.describe(self._encoded(with_tracks(item, setup, self.precision))).result
            except BadVideo as error:
                raise UserError(f"cannot caption {file}: {error}") from None
        for note in result.notes:
            log.info("%s: %s", file.name, note)
        return result.steps

    def _encoded(self, item: WorkItem) -> WorkItem:
        if not (item.missing and self.setup.encoder):
            return item
        decode = Decode(sampling_for(self.setup.encoder, self.setup.fps), self.setup.config.limits, None, self.device)
        with decode.decoder:
            for chunk in decode(Message(item, CacheState.MISSING)):
                for message in (self._hear if isinstance(chunk.content, SoundChunk) else self._see)(chunk):
                    if isinstance(message.content, Failure):
                        raise BadVideo(message.content.reason)
        return item

    @cached_property
    def _see(self) -> Encode:
        return Encode(self.setup.encoder, None, self.device)

    @cached_property
    def _hear(self) -> Encode:
        return Encode(None, self.setup.whisper, self.device)
