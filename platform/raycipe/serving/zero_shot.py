"""Registering a text model together with a bridge, so that it reads video with nothing else at hand."""

from raycipe.data.preparation.prepare import resolve_dataset
from raycipe.errors import UserError
from raycipe.registry.model_files import task_to_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.serving.bridging import TransferConfig, build_bridge
from raycipe.serving.model import load
from raycipe.storage.store import StoreLike, checked_name, open_store
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER
from raycipe_models.encoders.loading import load_frame_encoder


def zero_shot(
    model: str,
    data: str | None = None,
    config: TransferConfig | None = None,
    *,
    frame_encoder: str | None = None,
    register: str | None = None,
    store: StoreLike = None,
) -> Version:
    """The video statistics come from the training split of `data`. Without it there are none, as `memory` allows."""
    store, config = open_store(store), config or TransferConfig()
    parent = load(model, store)
    name = checked_name(register or f"{parent.version.name[:100]}-{config.method}", "model")
    if data and frame_encoder:
        raise UserError("a dataset has its own frame encoder: give --data or --frame-encoder, not both")
    dataset = resolve_dataset(data, store) if data else None
    if dataset is None:
        encoder = load_frame_encoder(frame_encoder or DEFAULT_FRAME_ENCODER)
        video = StreamInfo(width=encoder.width, encoder=encoder.info, mean=[], std=[])
    elif "video" in dataset.manifest.streams and any(dataset.manifest.streams["video"].mean):
        video = dataset.manifest.streams["video"]
    else:
        raise UserError(f"the dataset {dataset.name} has no video in its training split to take statistics from")
    bridge = build_bridge(parent, video, config, store, dataset)
    lineage = parent.version.lineage
    update = {
        "parent": parent.ref,
        "config": lineage.config | {"transfer": config.model_dump(mode="json") | {"data": dataset and dataset.name}},
        "encoders": lineage.encoders | {"video": video.encoder},
    }
    return Registry(store).register(
        name,
        task_to_files(parent.task) | bridge.to_files(),
        origin=f"{parent.version.origin}/{bridge.fingerprint[:16]}",
        task=parent.version.task,
        synthetic=parent.synthetic,
        metrics={},
        score=None,
        lineage=lineage.model_copy(update=update),
    )
