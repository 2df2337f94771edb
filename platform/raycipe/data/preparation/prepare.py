"""Preparing a dataset: stage the records, encode the shards, write the manifest."""

import logging
import re
from contextlib import suppress
from math import inf
from pathlib import Path

from raycipe.cluster.actors import map_on_actors
from raycipe.cluster.cuda import usable_gpus
from raycipe.data.dataset import Dataset, Piece
from raycipe.data.manifest import (
    MANIFEST,
    SHARD_FILES,
    STAGED_FILES,
    Manifest,
    OtherReferences,
    is_work_folder,
    work_folder,
)
from raycipe.data.options import DEFAULT_ENCODER, PrepareConfig
from raycipe.data.preparation.encoding import ShardEncoder
from raycipe.data.preparation.shards import EncodedShard, Totals
from raycipe.data.preparation.source_files import FoundMedia
from raycipe.data.preparation.sources import PLACES, Sources
from raycipe.data.preparation.staging import (
    SHARD_FRAMES,
    MediaPlan,
    Staged,
    StagedShard,
    nothing_usable,
    read_staged,
    stage,
)
from raycipe.data.readers.annotations import VIDEO_STREAM
from raycipe.errors import Damaged, UserError
from raycipe.media.video import DEFAULT_FPS, Limits
from raycipe.media.whisper import Transcriber
from raycipe.storage.documents import digest, is_sound, now
from raycipe.storage.location import Location, NotFound, locate
from raycipe.storage.store import OwnFiles, Store, StoreLike, is_name, open_store
from raycipe.utils.terminal import Progress
from raycipe_models.corpus import EncoderInfo, StreamInfo
from raycipe_models.encoders.base import STATIC
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, sees_frames
from raycipe_models.encoders.loading import WEIGHTLESS, load_encoder, load_frame_encoder
from raycipe_models.pictures import PICTURE_STREAM

log = logging.getLogger(__name__)

_NOT_IN_THE_DATA = ("name", "workers", "gpus_per_worker", "wait_minutes")
_PLACES = {"sources", *PLACES}
_FEW_SHARDS = 16


def choose_encoders(
    encoder: str, int8: bool, found: FoundMedia, config: PrepareConfig
) -> tuple[EncoderInfo | None, MediaPlan | None]:
    """For text and for footage, where there is any. They are loaded here so as to fail before any long work."""
    has_text = config.speech or config.transcripts or found.videos or not config.text_features
    of_text = load_encoder(encoder, int8=int8).info if has_text else None
    if config.int8 and of_text and not of_text.is_int8:
        raise UserError(
            f"only a BERT, such as {DEFAULT_ENCODER}, runs in int8, and {encoder} is not one. Leave out --int8"
        )
    if not found.files:
        return of_text, None
    serves_both = sees_frames(of_text) or encoder == "hashing"
    name = config.frame_encoder or (encoder if serves_both else DEFAULT_FRAME_ENCODER)
    log.info("Encoding %s with %s", "video files" if found.videos else "pictures", name)
    if config.whisper:
        Transcriber(config.whisper)
    return of_text, MediaPlan(
        encoder=load_frame_encoder(name).info,
        frame_rate=(config.fps or DEFAULT_FPS) if found.videos else None,
        whisper=config.whisper,
        limits=Limits(config.max_seconds, config.max_side),
        keep_pictures=config.keep_pictures,
    )


def worker_count(staged: Staged, config: PrepareConfig) -> int | None:
    """None leaves it to the cluster. Work that is over before an actor would have started takes none."""
    is_light = not staged.footage and (staged.encoder is None or staged.encoder.name in WEIGHTLESS)
    is_brief = is_light and len(staged.shards) <= _FEW_SHARDS
    return 0 if config.workers is None and is_brief else config.workers


def gpus_per_worker(staged: Staged, config: PrepareConfig) -> float | None:
    """None leaves it to the cluster."""
    encoders = [staged.encoder, staged.footage.encoder if staged.footage else None]
    if not config.whisper and all(info.name in WEIGHTLESS for info in encoders if info):
        return 0
    if config.workers == 0 and config.gpus_per_worker is None:
        return float(usable_gpus() > 0)
    return config.gpus_per_worker


def check_streams(staged: Staged, space: str | None) -> None:
    widths = staged.stream_widths
    if staged.footage and VIDEO_STREAM in widths:
        raise UserError("some sources come with video features and others with footage. Prepare them apart")
    if space and not widths:
        raise UserError("--feature-space names the space of feature files. Give --text-features or --features too")
    if space and len(set(widths.values())) > 1:
        found = " and ".join(f"{name} is {width} wide" for name, width in widths.items())
        raise UserError(f"the features cannot share the space {space!r}: {found}. Leave out --feature-space")


def described_streams(staged: Staged, totals: Totals, space: str | None) -> dict[str, StreamInfo]:
    """Those that some step has. `space` labels the ones that came as files."""
    streams = {name: info for name, info in totals.streams(staged.encoder).items() if name in totals.filled}
    for name, info in streams.items():
        if name in staged.stream_widths:
            info.encoder, info.space = None, space
        elif name == PICTURE_STREAM:
            info.mean, info.std = [], []
        elif name == VIDEO_STREAM and staged.footage:
            info.encoder, info.frame_rate = staged.footage.encoder, staged.footage.frame_rate
    return streams


class Preparation:
    """Finds the sources and names the dataset. `run` does the work, or what is left of it."""

    def __init__(self, config: PrepareConfig, store: Store, *, repairs: bool = True) -> None:
        """`repairs` has `run` read all of a finished dataset, in search of damage."""
        self.config, self.repairs = config, repairs
        self.sources = Sources.find(config, store.root)
        self.synthetic = self.sources.sample_size is not None
        self.encoder = config.encoder or ("hashing" if self.synthetic else DEFAULT_ENCODER)
        self.options = config.model_dump(mode="json", exclude={*_NOT_IN_THE_DATA, *_PLACES})
        self.options["encoder"] = self.encoder
        # Defaults are left out, so that a release with a new option still recognises its earlier work.
        chosen = config.model_dump(mode="json", exclude={*_NOT_IN_THE_DATA, *_PLACES, "int8"}, exclude_defaults=True)
        weights_folder = self.encoder.removeprefix(STATIC)
        encoder_files = locate(weights_folder).files() if Path(weights_folder).is_dir() else ()
        encoder_identity = [[info.location.name, info.size, info.modified] for info in encoder_files]
        sources, settings = self.sources.identity(), [chosen | {"encoder": self.encoder}, encoder_identity]
        weights = [stamp for stamp in encoder_identity if not str(stamp[0]).startswith(".")]  # such as `.DS_Store`
        self.request = digest([sources, settings[0], weights])
        self.name, self.is_earlier = self._name(self.request, self.sources), False
        for option, seen, identity in self.sources.earlier_identities(sources, store.root):
            request = digest([identity, *settings])
            name = self._name(request, seen)
            if (request, name) != (self.request, self.name) and _predates(
                option, request, store.folder("dataset", name)
            ):
                self.request, self.name, self.is_earlier = request, name, True
                log.warning("An earlier release prepared this dataset. To read the files anew, give a new --name")
                break
        in_int8 = digest([sources, settings[0], weights, "int8"])
        self.int8 = self._uses_int8(store.folder("dataset", self.name), in_int8)
        if self.int8:
            self.request, self.name, self.is_earlier = in_int8, self._name(in_int8, self.sources), False
        self.root = store.folder("dataset", self.name)
        self.work = work_folder(self.request)
        self.staging = self.root / self.work / "staging"
        self.references_path = f"{self.work}/references.json"

    def _uses_int8(self, root: Location, in_int8: str) -> bool:
        """Unless it is asked for, work that was begun in floating point at `root` stays so, whatever state it is in."""
        if self.config.int8 is not None or self.encoder != DEFAULT_ENCODER:
            return bool(self.config.int8)
        return (root / work_folder(in_int8)).exists() or not (root / work_folder(self.request)).exists()

    def _name(self, request: str, sources: Sources) -> str:
        stem = "synthetic-sample" if self.synthetic else locate(sources.config.sources[0]).name.partition(".")[0]
        stem = re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")[:60] or "data"
        return self.config.name or f"{stem}-{request[:8]}"

    def _manifest(self) -> Manifest:
        return Manifest.read(self.root / MANIFEST, strict=self.repairs)

    def finished(self) -> Dataset | None:
        if not (self.root / MANIFEST).is_file():
            return None
        try:
            dataset = Dataset(self.root, self._manifest())
        except Damaged as error:
            if list(filter(is_work_folder, self.root.children())) != [self.work]:
                raise UserError(
                    f"{error}. If this is that command, its files have changed: choose another --name"
                ) from None
            log.warning("warning: %s is damaged, so the dataset is prepared again", self.root / MANIFEST)
            return None
        if dataset.manifest.request != self.request:
            before = dataset.manifest.options
            changed = [key for key, value in self.options.items() if value is not None and before.get(key) != value]
            raise UserError(
                f"the dataset {self.name!r} exists and was made from other "
                f"{'options (' + ', '.join(changed) + ')' if changed else 'files or options'}. "
                "Datasets never change: choose another --name"
            )
        return dataset

    def run(self, warn: bool = True) -> Dataset:
        """`warn` logs what was dropped and adjusted, for a caller that will not show it."""
        dataset = self.finished()
        damaged = dataset.damaged_files() if dataset and self.repairs else []
        if dataset and not damaged:
            log.info("Using the prepared dataset %s", self.name)
            return dataset
        if dataset and self.is_earlier:
            raise self._beyond_repair(damaged, "an earlier release read the source otherwise")
        if dataset:
            log.warning("warning: repairing %d damaged file(s) of %s, such as %s", len(damaged), self.name, damaged[0])
        else:
            log.info("Preparing the %sdataset %s", "synthetic " * self.synthetic, self.name)
        try:
            self._work(dataset, damaged)
        except NotFound:
            if not self.finished():  # else another job finished first and cleared the staging folder
                raise
        dataset = self.finished()
        assert dataset is not None
        self._clear_up(dataset)
        if damaged and (damaged := dataset.damaged_files()):
            raise self._beyond_repair(damaged, "encoding it again gave other numbers, as other hardware may")
        for label, tally in ("Dropped", dataset.manifest.dropped), ("Adjusted", dataset.manifest.adjusted):
            if warn and tally.counts:
                log.warning("%s: %s", label, tally.describe())
        return dataset

    def _work(self, before: Dataset | None, damaged: list[str]) -> None:
        """A repair puts the very same files back, so the manifest stays."""
        staged = self._resumed() or self._stage()
        shards = staged.shards
        # Counts and ids come from all the shards.
        if only_shards := before and set(damaged) <= {shard.path for shard in before.manifest.shards}:
            names = {path.partition("/")[2].rpartition("-")[0] for path in damaged}
            shards = [shard for shard in shards if shard.name in names]
        self._encode(staged, shards)
        if not only_shards:
            self._write_manifest(staged, before)

    def _beyond_repair(self, damaged: list[str], cause: str) -> UserError:
        return Damaged(
            f"{self.root / damaged[0]} is damaged and cannot be made again: {cause}. "
            "Restore it from a copy, or prepare the files under another --name"
        )

    def _clear_up(self, dataset: Dataset) -> None:
        """Also the shards that a rival job, or a repair, encoded to other numbers."""
        self._clear_staging()
        work, needed = self.root / self.work, {self.root / shard.path for shard in dataset.manifest.shards}
        shards = (info for info in work.contents() if re.fullmatch(SHARD_FILES, info.location.name))
        spare = [info for info in shards if info.location not in needed]
        if spare and all(file.is_file() for file in needed):  # else the manifest may name one wrongly
            work.delete_contents(spare)

    def _clear_staging(self) -> None:
        (self.staging / "staged.json").delete()
        # An unfinished write may be a rival's, who then finds the dataset finished.
        OwnFiles(self.staging, STAGED_FILES).delete()

    def _resumed(self) -> Staged | None:
        """The first pass of an earlier job, if it is whole and sound."""
        if not (marker := self.staging / "staged.json").is_file():
            return None
        try:
            staged = Staged.read(marker)
            for shard in staged.shards:
                read_staged(self.staging, shard)
            if staged.references_digest:
                OtherReferences.read(self.root / self.references_path)
        except (Damaged, NotFound):
            log.warning("warning: files in %s are damaged or gone, so the source is read again", self.staging)
            return None
        return staged

    def _is_encoded(self, shard: StagedShard) -> bool:
        def read() -> None:
            encoded = EncodedShard.read(self.staging / f"{shard.name}.json")
            if encoded.staged_sha256 != shard.sha256:
                raise Damaged("it was made from other records")
            if encoded.shard.procedures:
                Piece(self.root / encoded.shard.path, encoded.shard).verified_bytes()

        return is_sound(read)

    def _stage(self) -> Staged:
        source = self.sources.open()
        if self.config.join_names is not None:
            source.joins_names = self.config.join_names
        config = self.config
        encoder, footage = choose_encoders(self.encoder, self.int8, self.sources.footage, config)
        # A control deals features out within a shard, which must then hold many videos.
        shard_frames = inf if config.shuffle_features else SHARD_FRAMES
        try:
            staged = stage(source, encoder, self.staging, config.shard_size, footage, shard_frames)
            check_streams(staged, config.feature_space)
        except UserError:
            self._clear_staging()
            raise
        if source.other_references.videos:
            source.other_references.write(self.root / self.references_path)
            staged.references_digest = digest(source.other_references.model_dump())
        staged.write(self.staging / "staged.json")
        return staged

    def _encode(self, staged: Staged, shards: list[StagedShard]) -> None:
        present = set(self.staging.children())
        left = [shard for shard in shards if not (f"{shard.name}.json" in present and self._is_encoded(shard))]
        if len(left) < len(shards):
            log.info("%d of %d shards are already encoded", len(shards) - len(left), len(shards))
        arguments = (self.root, self.work, staged, self.config.shuffle_features)
        gpus = gpus_per_worker(staged, self.config)
        with Progress("Encoding", sum(shard.procedures for shard in left), "record") as progress:
            for done in map_on_actors(
                ShardEncoder,
                arguments,
                left,
                workers=worker_count(staged, self.config),
                gpus_per_worker=gpus,
                wait_minutes=self.config.wait_minutes,
                writes=[self.root],
            ):
                progress.advance(done)

    def _write_manifest(self, staged: Staged, before: Dataset | None) -> None:
        totals = Totals()
        totals.dropped.merge(staged.dropped)
        totals.adjusted.merge(staged.adjusted)
        for shard in staged.shards:
            totals.add(EncodedShard.read(self.staging / f"{shard.name}.json"))
        if not totals.shards:
            self._clear_staging()
            raise nothing_usable(totals.dropped)
        if before and [(s.procedures, s.steps) for s in before.manifest.shards] != [
            (s.procedures, s.steps) for s in totals.shards
        ]:
            return  # these counts are of other records
        counts_path = f"{self.work}/counts.json"
        totals.counts().write(self.root / counts_path)
        if (self.root / MANIFEST).is_file() and not is_sound(self._manifest):
            (self.root / MANIFEST).delete()  # only now that it can be replaced
        Manifest(
            name=self.name,
            created=now(),
            fingerprint=totals.fingerprint(staged.verbs, staged.references_digest),
            request=self.request,
            sources=["synthetic sample"] if self.synthetic else [str(locate(uri)) for uri in self.config.sources],
            options=self.options | {"join_names": staged.joins_names, "int8": self.int8},
            synthetic=self.synthetic,
            shards=totals.shards,
            streams=described_streams(staged, totals, self.config.feature_space),
            counts_path=counts_path,
            ids_path=totals.write_ids(self.root, self.work),
            ids_sha256=totals.ids_sha256,
            references_path=self.references_path if staged.references_digest else None,
            verbs=staged.verbs,
            dropped=totals.dropped,
            adjusted=totals.adjusted,
            named_splits=staged.named_splits,
        ).create(self.root / MANIFEST)


def _predates(option: str | None, request: str, root: Location) -> bool:
    """Whether an earlier release, without this option, has prepared this. Runs on that dataset must still resume."""
    with suppress(Damaged):
        if (root / MANIFEST).is_file():
            manifest = Dataset.open(root).manifest
            return manifest.request == request and manifest.ids_sha256 is None and option not in manifest.options
    return False


def prepare(config: PrepareConfig, store: StoreLike = None) -> Dataset:
    """Prepare a dataset. Running it again continues an interrupted preparation, and repairs a damaged one."""
    return Preparation(config, open_store(store)).run()


def find_data(data: str | None, store: Store, options: PrepareConfig | None = None) -> Dataset | Preparation:
    """What a `--data` value stands for: a prepared dataset, or raw files that are still to be prepared."""
    if data and (dataset := Dataset.find(data, store)):
        return dataset
    if data and data != "sample" and is_name(data) and not Path(data).exists():
        known = [name for name in store.names("dataset") if (store.folder("dataset", name) / MANIFEST).is_file()]
        raise UserError(
            f"{data!r} does not exist as a path, or as a dataset in {store} (it has: {', '.join(known) or 'none'})"
        )
    config = (options or PrepareConfig()).model_copy(update={"sources": (data,) if data else ()})
    return Preparation(config, store, repairs=False)


def resolve_dataset(data: str | None, store: Store, options: PrepareConfig | None = None) -> Dataset:
    found = find_data(data, store, options)
    return found if isinstance(found, Dataset) else found.run()
