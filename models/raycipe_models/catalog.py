"""Tasks by name: the built-in ones, and other packages' entry points."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from raycipe_models.errors import UserError

if TYPE_CHECKING:
    from raycipe_models.task import AnyTask

_BUILT_IN_TASKS = {
    "gepsan": "raycipe_models.gepsan.task:Gepsan",
    "sener-yao": "raycipe_models.baselines.sener_yao:SenerYao",
    "svpc": "raycipe_models.svpc.task:Svpc",
    "lm-captions": "raycipe_models.lm.task:LanguageModelCaptioner",
    "lm-next-step": "raycipe_models.lm.task:LanguageModelProposer",
    "find-steps": "raycipe_models.finder.task:StepFinder",
    "mart": "raycipe_models.baselines.tasks:Mart",
    "mart-i": "raycipe_models.baselines.tasks:MartWithIngredients",
    "transformer-xl": "raycipe_models.baselines.tasks:TransformerXl",
    "transformer-xl-i": "raycipe_models.baselines.tasks:TransformerXlWithIngredients",
}


def task_paths() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group="raycipe.tasks")} | _BUILT_IN_TASKS


def task_type(name: str) -> "type[AnyTask]":
    paths = task_paths()
    if name not in paths:
        raise UserError(f"unknown task {name!r}; choose from: {', '.join(sorted(paths))}")
    return resolve_name(paths[name])
