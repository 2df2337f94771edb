"""A model that starts from another's vocabularies and weights."""

from collections.abc import Mapping

from raycipe_models.corpus import StreamInfo, same_encoder
from raycipe_models.errors import UserError
from raycipe_models.task import AnyTask, ModelConfig


def inherit(parent: AnyTask, config: ModelConfig, streams: Mapping[str, StreamInfo]) -> tuple[AnyTask, list[str]]:
    """The child, and the names of its stream modules that start afresh because the parent's do not fit."""
    own = {name: _statistics(parent.assets.streams.get(name), streams[name]) for name in config.streams}
    child = parent.restore(config, parent.assets.model_copy(update={"streams": own}), parent.saved_files())
    old, new = parent.state_dict(), child.state_dict()
    unfit = [key for key in old | new if key not in old or key not in new or old[key].shape != new[key].shape]

    def module_of(key: str) -> str | None:
        return next((name for name in child.stream_modules if key.startswith(f"{name}.")), None)

    if others := [key for key in unfit if module_of(key) is None]:
        before, after = parent.config.model_dump(), config.model_dump()
        changed = [f"model.{key}" for key in after if key != "streams" and before[key] != after[key]]
        raise UserError(
            f"the parent's weights do not fit these settings (first at {others[0]}). Fine-tuning keeps a model's "
            f"sizes and parts; leave out those that change them, among: {', '.join(changed)}"
        )
    afresh = {module_of(key) for key in unfit}
    child.load_state_dict({key: old[key] for key in new if module_of(key) not in afresh}, strict=False)
    return child, sorted(filter(None, afresh & {module_of(key) for key in new}))


def _statistics(known: StreamInfo | None, offered: StreamInfo) -> StreamInfo:
    """Features that the parent knows keep its statistics, so that training starts where the parent stands."""
    if known and same_encoder(known.encoder, offered.encoder):
        return offered.model_copy(update={"mean": known.mean, "std": known.std})
    return offered
