from raycipe.training.config import RunConfig
from raycipe.training.train import train
from tests.support.tiny_language_models import tiny_base


def tiny_config(dataset, task="gepsan", **overrides):
    """Keys may be dotted, so pass them as `**{"train.epochs": 1}`."""
    base = {"preset": "tiny", "data.source": str(dataset.root), "cluster.workers": 0, "cluster.threads": 1}
    base |= {f"model.{key}": value for key, value in tiny_base(task).items()}
    return RunConfig.load(overrides=base | overrides, task=task)


def train_tiny(store, dataset, task="gepsan", **overrides):
    return train(tiny_config(dataset, task, **overrides), store)
