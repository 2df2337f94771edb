"""A model as files: safetensors weights, a JSON card and the task's own. Nothing is ever unpickled."""

import re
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
_TASK_FILE = "task-"
MODEL_FILES = rf"(weights|bridge)\.safetensors|(model|bridge)\.json|{_TASK_FILE}[A-Za-z0-9_.-]+"
"""The names that a model's files can have. Only these are ever read from an export, or deleted."""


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
    weights = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in task.saved_weights().items()}
    own = {_TASK_FILE + name: data for name, data in task.saved_files().items()}
    for name in own:
        if not re.fullmatch(MODEL_FILES, name):
            raise UserError(f"{task.name} cannot save a file as {name!r}: use letters, digits, `_`, `-` and `.`")
    return {WEIGHTS: save(weights), CARD: card.to_bytes(), **own}


def task_from_files(files: Mapping[str, bytes], source: object) -> "AnyTask":
    from safetensors import SafetensorError
    from safetensors.torch import load

    card = ModelCard.from_bytes(files[CARD], source)
    kind = task_type(card.task)
    own = {name.removeprefix(_TASK_FILE): data for name, data in files.items() if name.startswith(_TASK_FILE)}
    task = kind.restore(validated(kind.config_type, card.config), validated(kind.assets_type, card.assets), own)
    try:
        weights = load(files[WEIGHTS])
        if odd := weights.keys() ^ task.saved_weights().keys():
            raise RuntimeError(f"only one of them has {min(odd)}")
        task.load_state_dict(weights, strict=False)
    except (SafetensorError, RuntimeError) as error:
        raise UserError(f"the weights of {source} do not fit its config: {error}") from None
    return task.eval()
