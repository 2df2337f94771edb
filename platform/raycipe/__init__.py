"""Train, tune and run cooking-video models on Ray.

Names are imported on first use, so that importing the package loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raycipe.data.dataset import load_dataset
    from raycipe.data.options import PrepareConfig
    from raycipe.data.prepare import prepare
    from raycipe.errors import UserError
    from raycipe.evaluation.evaluate import evaluate
    from raycipe.evaluation.score import score
    from raycipe.registry.model import Model, load
    from raycipe.registry.registry import Registry
    from raycipe.sweeps.config import SweepConfig
    from raycipe.sweeps.sweep import sweep
    from raycipe.training.config import RunConfig
    from raycipe.training.train import pretrain, train_svpc

__all__ = [
    "Model",
    "PrepareConfig",
    "Registry",
    "RunConfig",
    "SweepConfig",
    "UserError",
    "evaluate",
    "load",
    "load_dataset",
    "prepare",
    "pretrain",
    "score",
    "sweep",
    "train_svpc",
]

_MODULES = {
    "Model": "registry.model",
    "PrepareConfig": "data.options",
    "Registry": "registry.registry",
    "RunConfig": "training.config",
    "SweepConfig": "sweeps.config",
    "UserError": "errors",
    "evaluate": "evaluation.evaluate",
    "load": "registry.model",
    "load_dataset": "data.dataset",
    "prepare": "data.prepare",
    "pretrain": "training.train",
    "score": "evaluation.score",
    "sweep": "sweeps.sweep",
    "train_svpc": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'raycipe' has no attribute {name!r}")
    return getattr(import_module(f"raycipe.{_MODULES[name]}"), name)
