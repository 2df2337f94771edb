"""`hf:NAME`: a Hugging Face model as it is, in the place of a registered one."""

import re

from raycipe.registry.model_files import CARD
from raycipe.registry.version import Lineage, Version
from raycipe.storage.documents import digest
from raycipe_models.task import AnyTask

_REF = re.compile(r"hf:(?![0-9]+$)(.+)")  # `hf:3` is a version of a registered model


def untuned_name(ref: str) -> str | None:
    found = _REF.fullmatch(ref)
    return found[1] if found else None


def load_untuned(name: str, prompt: str | None) -> tuple[AnyTask, Version, str]:
    """The task, a version whose checksum follows the weights and the prompt, and a reference that holds anywhere."""
    from raycipe_models.lm.untuned import UntunedCaptioner

    task = UntunedCaptioner.named(name, prompt).eval()
    config = {"task": task.name, "preset": None, "model": task.config.model_dump(mode="json")}
    version = Version(
        name=task.name,
        number=0,
        created="",
        origin=task.config.base,
        task=task.name,
        synthetic=False,
        payload="",
        files={CARD: digest([task.config.prompt, task.assets.model_dump(mode="json")])},
        metrics={},
        score=None,
        lineage=Lineage(
            run="",
            step=0,
            config=config | {"validation": {"beam": 1}},
            dataset="",
            data_fingerprint="",
            encoders={},
            parent=None,
            sweep=None,
            trial=None,
            versions={},
        ),
    )
    return task, version, f"hf:{name if task.assets.revision else task.config.base}"
