"""A model as two files: safetensors weights and a JSON card. Nothing is ever unpickled."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from raycipe.errors import UserError
from raycipe.storage.configs import validated
from raycipe.storage.documents import Document
from raycipe_models.catalog import task_type

if TYPE_CHECKING:
    from raycipe_models.task import AnyTask

WEIGHTS = "weights.safetensors"
CARD = "model.json"
BRIDGE_CARD = "bridge.json"
BRIDGE_ARRAYS = "bridge.safetensors"


class ModelCard(Document):
    task: str
    config: dict[str, Any]
    assets: dict[str, Any]


def task_to_files(task: "AnyTask") -> dict[str, bytes]:
    from safetensors.torch import save

    card = ModelCard(
        task=task.name, config=task.config.model_dump(mode="json"), assets=task.assets.model_dump(mode="json")
    )
    # Copies, because cuDNN keeps an LSTM's weights in one buffer and safetensors refuses shared memory.
    weights = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in task.state_dict().items()}
    return {WEIGHTS: save(weights), CARD: card.to_bytes()}


def task_from_files(files: Mapping[str, bytes], source: object) -> "AnyTask":
    from safetensors import SafetensorError
    from safetensors.torch import load

    card = ModelCard.from_bytes(files[CARD], source)
    kind = task_type(card.task)
    task = kind(validated(kind.config_type, card.config), validated(kind.assets_type, card.assets))
    try:
        task.load_state_dict(load(files[WEIGHTS]))
    except (SafetensorError, RuntimeError) as error:
        raise UserError(f"the weights of {source} do not fit its config: {error}") from None
    return task.eval()
