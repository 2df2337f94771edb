"""Preparing a dataset: stage the records, encode the shards, write the manifest."""

import logging
import re
from math import inf
from pathlib import Path

from raycipe.data.dataset import Dataset
from raycipe.data.encoding import ShardEncoder
from raycipe.data.manifest import MANIFEST, Manifest
from raycipe.data.options import DEFAULT_ENCODER, PrepareConfig
from raycipe.data.origins import check_streams, choose_encoders, described_streams, gpus_per_worker
from raycipe.data.shards import EncodedShard
from raycipe.data.sources import Sources
from raycipe.data.staging import SHARD_FRAMES, Staged, nothing_usable, stage
from raycipe.data.totals import Totals
from raycipe.errors import UserError
from raycipe.runtime.documents import digest, now
from raycipe.runtime.location import NotFound, locate
from raycipe.runtime.pool import map_on_actors
from raycipe.runtime.progress import Progress
from raycipe.runtime.store import Store, StoreLike, is_name, open_store

log = logging.getLogger(__name__)

_NOT_IN_THE_DATA = ("name", "workers", "gpus_per_worker", "wait_minutes")
_PLACES = {"sources", "videos", "features", "text_features", "speech", "durations"}


class Preparation:
    """Finds the sources and names the dataset. `run` does the work, or what is left of it."""

    def __init__(self, config: PrepareConfig, store: Store) -> None:
        self.config = config
        self.sources = Sources.find(config, store.root)
        self.synthetic = self.sources.sample_size is not None
        self.encoder = config.encoder or ("hashing" if self.synthetic else DEFAULT_ENCODER)
        self.options = config.model_dump(mode="json", exclude={*_NOT_IN_THE_DATA, *_PLACES})
        self.options["encoder"] = self.encoder
        # Defaults are left out, so that a release with a new option still recognises its earlier work.
        chosen = config.model_dump(mode="json", exclude={*_NOT_IN_THE_DATA, *_PLACES}, exclude_defaults=True)
        encoder_files = locate(self.encoder).files() if Path(self.encoder).is_dir() else ()
        encoder_identity = [[info.location.name, info.size, info.modified] for info in encoder_files]
        sources, settings = self.sources.identity(), [chosen | {"encoder": self.encoder}, encoder_identity]
        self.request = digest([sources, *settings])
        for option, identity in self.sources.earlier_identities(sources):
            if self._predates(option, earlier := digest([identity, *settings]), store):
                self.request = earlier
                log.warning("An earlier release prepared this dataset. To read the files anew, give a new --name")
                break
        self.name = self._name(self.request)
        self.root = store.folder("dataset", self.name)
        self.work = f"shards-{self.request[:12]}"
        self.staging = self.root / self.work / "staging"
        self.references_path = f"{self.work}/references.json"

    def _predates(self, option: str, request: str, store: Store) -> bool:
        """Whether a release without this option has prepared this. Runs on that dataset must still resume."""
        root = store.folder("dataset", self._name(request))
        if not (root / MANIFEST).is_file():
            return False
        manifest = Dataset.open(root).manifest
        return manifest.request == request and option not in manifest.options

    def _name(self, request: str) -> str:
        return self.config.name or f"{self._stem()}-{request[:8]}"

    def _stem(self) -> str:
        if self.synthetic:
            return "synthetic-sample"
        stem = locate(self.config.sources[0]).name.partition(".")[0]
        return re.sub(r"[^A-Za-z0-9_]+", "-", stem).strip("-_")[:60] or "data"

    def finished(self) -> Dataset | None:
        if not (self.root / MANIFEST).is_file():
            return None
        dataset = Dataset.open(self.root)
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
        if dataset := self.finished():
            log.info("Using the prepared dataset %s", self.name)
            return dataset
        log.info("Preparing the %sdataset %s", "synthetic " * self.synthetic, self.name)
        try:
            staged = self._stage()
            self._encode(staged)
            self._write_manifest(staged)
        except NotFound:
            if not self.finished():  # else another job finished first and cleared the staging folder
                raise
        self.staging.delete()
        dataset = self.finished()
        assert dataset is not None
        for label, tally in ("Dropped", dataset.manifest.dropped), ("Adjusted", dataset.manifest.adjusted):
            if warn and tally.counts:
                log.warning("%s: %s", label, tally.describe())
        return dataset

    def _stage(self) -> Staged:
        marker = self.staging / "staged.json"
        if marker.is_file():
            return Staged.read(marker)
        source = self.sources.open()
        if self.config.join_names is not None:
            source.joins_names = self.config.join_names
        config = self.config
        encoder, footage = choose_encoders(self.encoder, self.sources.footage, config)
        # A control deals features out within a shard, which must then hold many videos.
        shard_frames = inf if config.shuffle_features else SHARD_FRAMES
        try:
            staged = stage(source, encoder, self.staging, config.shard_size, footage, shard_frames)
            check_streams(staged, config.feature_space)
        except UserError:
            self.staging.delete()
            raise
        if source.other_references.videos:
            source.other_references.write(self.root / self.references_path)
            staged.references_digest = digest(source.other_references.model_dump())
        staged.write(marker)
        return staged

    def _encode(self, staged: Staged) -> None:
        present = set(self.staging.children())
        left = [shard for shard in staged.shards if f"{shard.name}.json" not in present]
        if len(left) < len(staged.shards):
            log.info("%d of %d shards are already encoded", len(staged.shards) - len(left), len(staged.shards))
        arguments = (self.root, self.work, staged, self.config.shuffle_features)
        gpus = gpus_per_worker(staged, self.config)
        with Progress("Encoding", sum(shard.procedures for shard in left), "record") as progress:
            for done in map_on_actors(
                ShardEncoder,
                arguments,
                left,
                workers=self.config.workers,
                gpus_per_worker=gpus,
                wait_minutes=self.config.wait_minutes,
                writes=[self.root],
            ):
                progress.advance(done)

    def _write_manifest(self, staged: Staged) -> None:
        totals = Totals()
        totals.dropped.merge(staged.dropped)
        totals.adjusted.merge(staged.adjusted)
        for shard in staged.shards:
            totals.add(EncodedShard.read(self.staging / f"{shard.name}.json"))
        if not totals.shards:
            self.staging.delete()
            raise nothing_usable(totals.dropped)
        counts_path = f"{self.work}/counts.json"
        totals.counts().write(self.root / counts_path)
        Manifest(
            name=self.name,
            created=now(),
            fingerprint=totals.fingerprint(staged.verbs, staged.references_digest),
            request=self.request,
            sources=["synthetic sample"] if self.synthetic else [str(locate(uri)) for uri in self.config.sources],
            options=self.options | {"join_names": staged.joins_names},
            synthetic=self.synthetic,
            shards=totals.shards,
            streams=described_streams(staged, totals, self.config.feature_space),
            counts_path=counts_path,
            ids_path=totals.write_ids(self.root, self.work),
            references_path=self.references_path if staged.references_digest else None,
            verbs=staged.verbs,
            dropped=totals.dropped,
            adjusted=totals.adjusted,
            named_splits=staged.named_splits,
        ).create(self.root / MANIFEST)


def prepare(config: PrepareConfig, store: StoreLike = None) -> Dataset:
    """Prepare a dataset. Running it again continues an interrupted preparation, or returns the finished one."""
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
    return Preparation((options or PrepareConfig()).model_copy(update={"sources": (data,) if data else ()}), store)


def resolve_dataset(data: str | None, store: Store) -> Dataset:
    found = find_data(data, store)
    return found if isinstance(found, Dataset) else found.run()
