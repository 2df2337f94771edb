"""Train, tune and run cooking-video models on Ray.

Names are imported on first use, so that importing the package loads neither torch nor Ray. None may also be the name
of a subpackage, which would take its place once imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raycipe.benchmarks.run import benchmark
    from raycipe.cleanup import clean
    from raycipe.cluster.doctor import doctor
    from raycipe.crossval import folds
    from raycipe.data.dataset import load_dataset
    from raycipe.data.options import PrepareConfig
    from raycipe.data.preparation.prepare import prepare
    from raycipe.errors import UserError
    from raycipe.evaluation.compare import compare
    from raycipe.evaluation.evaluate import Generation, evaluate
    from raycipe.evaluation.options import Scoring
    from raycipe.evaluation.score import score
    from raycipe.inference.config import InferConfig
    from raycipe.inference.infer import infer
    from raycipe.inference.search import search
    from raycipe.registry.registry import Registry
    from raycipe.reports.report import report
    from raycipe.serving.bridging import TransferConfig
    from raycipe.serving.model import Model, load
    from raycipe.serving.zero_shot import zero_shot
    from raycipe.sharing import export_model, import_model
    from raycipe.sweeps.config import SweepConfig
    from raycipe.sweeps.sweep import sweep
    from raycipe.training.config import RunConfig
    from raycipe.training.finetune import finetune, finetuning_config
    from raycipe.training.seeds import train_seeds
    from raycipe.training.stored import register_run, resume, run_config
    from raycipe.training.train import pretrain, train, train_svpc

__all__ = [
    "Generation",
    "InferConfig",
    "Model",
    "PrepareConfig",
    "Registry",
    "RunConfig",
    "Scoring",
    "SweepConfig",
    "TransferConfig",
    "UserError",
    "benchmark",
    "clean",
    "compare",
    "doctor",
    "evaluate",
    "export_model",
    "finetune",
    "finetuning_config",
    "folds",
    "import_model",
    "infer",
    "load",
    "load_dataset",
    "prepare",
    "pretrain",
    "register_run",
    "report",
    "resume",
    "run_config",
    "score",
    "search",
    "sweep",
    "train",
    "train_seeds",
    "train_svpc",
    "zero_shot",
]

_MODULES = {
    "Generation": "evaluation.evaluate",
    "InferConfig": "inference.config",
    "Model": "serving.model",
    "PrepareConfig": "data.options",
    "Registry": "registry.registry",
    "RunConfig": "training.config",
    "Scoring": "evaluation.options",
    "SweepConfig": "sweeps.config",
    "TransferConfig": "serving.bridging",
    "UserError": "errors",
    "benchmark": "benchmarks.run",
    "clean": "cleanup",
    "compare": "evaluation.compare",
    "doctor": "cluster.doctor",
    "evaluate": "evaluation.evaluate",
    "export_model": "sharing",
    "finetune": "training.finetune",
    "finetuning_config": "training.finetune",
    "folds": "crossval",
    "import_model": "sharing",
    "infer": "inference.infer",
    "load": "serving.model",
    "load_dataset": "data.dataset",
    "prepare": "data.preparation.prepare",
    "pretrain": "training.train",
    "register_run": "training.stored",
    "report": "reports.report",
    "resume": "training.stored",
    "run_config": "training.stored",
    "score": "evaluation.score",
    "search": "inference.search",
    "sweep": "sweeps.sweep",
    "train": "training.train",
    "train_seeds": "training.seeds",
    "train_svpc": "training.train",
    "zero_shot": "serving.zero_shot",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'raycipe' has no attribute {name!r}")
    return getattr(import_module(f"raycipe.{_MODULES[name]}"), name)
