"""From the places a user names to one stream of records."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.source_files import FoundMedia, find_footage, source_files
from raycipe.data.readers.base import Adjusted, Reading, Source
from raycipe.data.readers.durations import is_duration_file
from raycipe.data.readers.features import attach_features
from raycipe.data.readers.recipe_files import RECIPE_SUFFIXES
from raycipe.data.readers.recipes import open_recipes
from raycipe.data.readers.speech import attach_speech
from raycipe.data.readers.splits import SplitNames
from raycipe.data.readers.step_table import keep_existing_pictures
from raycipe.data.readers.text_features import attach_text_features
from raycipe.data.readers.transcripts import attach_transcripts, transcript_files
from raycipe.data.readers.video_files import attach_videos
from raycipe.data.readers.videos import open_videos, step_tables
from raycipe.data.readers.youcook2 import is_dish_table
from raycipe.data.sample.generator import DEFAULT_SAMPLE_SIZE, SAMPLE_VERSION, sample_procedures
from raycipe.errors import UserError
from raycipe.formats.files import suffix, visible_files
from raycipe.formats.limits import check_limits
from raycipe.formats.rows import PARQUET_SUFFIX
from raycipe.media.video import TRANSPORT_SUFFIXES, is_video
from raycipe.storage.location import FileInfo, Location, locate
from raycipe.storage.scratch_table import ScratchTable
from raycipe_models.records import Procedure

PLACES = ("videos", "features", "text_features", "speech", "transcripts", "durations")
"""The options that name files, besides `sources`."""
_SAMPLE = re.compile(r"sample(?::([1-9]\d{0,9}))?")


@dataclass(frozen=True)
class Sources:
    config: PrepareConfig
    files: Sequence[FileInfo] = ()
    sample_size: int | None = None
    footage: FoundMedia = field(default_factory=FoundMedia)
    broken_links: Sequence[Location] = ()

    @classmethod
    def find(cls, config: PrepareConfig, store_root: Location) -> Self:
        """List the files, and refuse at once what is not there."""
        first, *others = config.sources or ["sample"]
        sample = _SAMPLE.fullmatch(first)
        if sample and not others and not (config.sources and Path(first).exists()):
            size = int(sample[1] or config.limit or DEFAULT_SAMPLE_SIZE)
            return cls(config, sample_size=size, footage=find_footage([], config))
        files: dict[Location, FileInfo] = {}
        broken_links: list[Location] = []
        for uri in config.sources:
            found, missing = source_files(locate(uri), store_root, config.columns)
            broken_links += missing
            files |= {info.location: info for info in found}
        listed = list(files.values())
        return cls(config, listed, footage=find_footage(listed, config), broken_links=broken_links)

    def identity(self) -> dict[str, Any]:
        """Changes whenever the records would. Feature files are too large to hash, so their times stand in."""
        config = self.config
        texts = [info for info in self.files if suffix(info.location) in (*RECIPE_SUFFIXES, ".npz")]
        parquet = [info for info in texts if suffix(info.location) == PARQUET_SUFFIX]
        texts = [info for info in texts if suffix(info.location) != PARQUET_SUFFIX]
        texts += [info for uri in (config.speech, config.durations) if uri for info in visible_files(locate(uri))]
        features = visible_files(locate(config.features)) if config.features else []
        # Left out where there are none, so that datasets from before these sources are still recognised.
        names = self._split_names()
        splits = [[names.of(info.location, anywhere) for anywhere in (False, True)] for info in texts + parquet]
        later = {
            "parquet": _digests(parquet),
            "tables": [[*_digests([info]), names.of(info.location)] for info in self._text_tables()],
            "splits": splits if any(map(any, splits)) else [],
            "transcripts": _digests(transcript_files(locate(config.transcripts)) if config.transcripts else []),
            "footage": _stamps(self.footage.files),
            "text_features": _stamps(visible_files(locate(config.text_features)) if config.text_features else []),
        }
        return {kind: stamps for kind, stamps in later.items() if stamps} | {
            "sample": self.sample_size and [self.sample_size, SAMPLE_VERSION],
            "texts": _digests(texts),
            "features": _stamps(features),
        }

    def _text_tables(self) -> list[FileInfo]:
        """The `.txt` files that are read. Others may be large, or be this job's own log."""
        texts = [info for info in self.files if suffix(info.location) == ".txt"]
        steps = set(step_tables(texts, self.config))
        return [i for i in texts if i.location in steps or is_dish_table(i.location) or is_duration_file(i.location)]

    def earlier_identities(
        self, identity: dict[str, Any], store_root: Location
    ) -> Iterator[tuple[str | None, Self, dict[str, Any]]]:
        """These sources and their `identity` as each earlier release saw them, after any option that it lacked."""
        if self.sample_size or self.config.transcripts:
            return
        seen = self
        if (config := _behind_links(self.config)) != self.config:
            try:
                seen = self.find(config, store_root)
                identity = seen.identity()
            except UserError:
                return
        identity = {kind: value for kind, value in identity.items() if kind != "tables"}
        yield None, seen, identity
        bare = {kind: value for kind, value in identity.items() if kind not in ("splits", "parquet", "footage")}
        footage = [info for info in seen.footage.files if suffix(info.location) not in TRANSPORT_SUFFIXES]
        has_footage = seen.footage.pictures or any(is_video(info.location.name) for info in footage)
        yield "split_by_name", seen, (bare | {"footage": _stamps(footage)}) if has_footage else bare
        if not self.config.videos:
            yield "skip_footage", seen, bare

    def _split_names(self) -> SplitNames:
        files = [info.location for info in self.files if suffix(info.location) in (*RECIPE_SUFFIXES, ".txt")]
        return SplitNames(files if self.config.split_by_name else [], list(map(locate, self.config.sources)))

    def open(self) -> Source:
        for link in self.broken_links:  # a dataset never changes, so it must not be made without some of its records
            link.check_link()
        source = self._annotations()
        records = _checked(source.records, self.config.limit)
        if self.config.speech:
            records = attach_speech(records, locate(self.config.speech))
        if self.config.transcripts:
            records = attach_transcripts(
                records, locate(self.config.transcripts), cut_into_steps=not self.config.speech
            )
        if self.config.features:
            records = attach_features(records, self.config)
        elif self.footage.videos:
            records = attach_videos(records, self.footage.videos, self.config)
        elif not self.config.skip_footage:
            records = keep_existing_pictures(records, self.footage.pictures)
        if self.config.text_features:
            text_features = locate(self.config.text_features)
            records = attach_text_features(records, text_features, self.config.skip_missing_features)
        return replace(source, records=records)

    def _annotations(self) -> Source:
        if self.sample_size:
            return Source(sample_procedures(self.sample_size))
        names = self._split_names()
        videos, rest = open_videos(self.files, self.config, names)
        recipe_files = [info for info in rest if suffix(info.location) in RECIPE_SUFFIXES]
        options = self.config
        if options.text_features and options.split_sentences is None:
            options = options.model_copy(update={"split_sentences": False})
        if videos is None:
            return open_recipes(recipe_files, options, names)
        if not recipe_files:
            return videos
        recipes = open_recipes(recipe_files, options, names)
        records = (record for source in (videos, recipes) for record in source.records)
        return replace(videos, records=records, joins_names=recipes.joins_names)


def _behind_links(config: PrepareConfig) -> PrepareConfig:
    """Earlier releases took a link for its target."""

    def followed(uri: str) -> str:
        place = locate(uri)
        return uri if place.target() == place else str(place.target())

    places = {key: followed(uri) for key in PLACES if (uri := getattr(config, key))}
    return config.model_copy(update={"sources": tuple(map(followed, config.sources)), **places})


def _stamps(files: Iterable[FileInfo]) -> list[Any]:
    return [[info.location.name, info.size, info.modified] for info in files]


def _digests(files: Iterable[FileInfo]) -> list[Any]:
    return [[info.location.name, _sha256(info.location)] for info in files]


def _sha256(file: Location) -> str:
    digest = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _checked(records: Reading, limit: int | None) -> Reading:
    """The first `limit` procedures, each within the limits and under an id of its own."""
    seen: ScratchTable[None] = ScratchTable()
    count = 0
    for record in records:
        if isinstance(record, Procedure):
            check_limits(record)
            given, count = record.id, count + 1
            while not seen.add(record.id, None):
                record.id += f"#{count}"
            if record.id != given:
                yield Adjusted("repeated_id_renamed", f"{given} -> {record.id}")
        yield record
        if count == limit:
            return
