"""Tasks by name: the built-in ones, other packages' entry points, and those in files that the user has named."""

import hashlib
import re
import sys
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from traceback import extract_tb
from types import ModuleType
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

_files: dict[str, "TaskFile"] = {}


@dataclass(frozen=True)
class TaskFile:
    """A task in a Python file. It holds the source, so that workers run the same code without having the file."""

    path: str
    class_name: str
    source: bytes = field(repr=False)

    def __str__(self) -> str:
        return f"{self.path}:{self.class_name}"

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def use(self) -> str:
        """Make its task known to this process. Returns the task's name."""
        kind = self.task_type()
        if "name" not in vars(kind):  # or its models would load as the class that it derives from
            kind.name = self.class_name.lower()
        if kind.name in _BUILT_IN_TASKS or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", str(kind.name)):
            raise UserError(f"{self} cannot be called {kind.name!r}: give it a `name` of its own, such as my-idea")
        _files[kind.name] = self
        return kind.name

    def task_type(self) -> "type[AnyTask]":
        from raycipe_models.task import Task

        module = self._module()
        tasks = {name: kind for name, kind in vars(module).items() if isinstance(kind, type) and issubclass(kind, Task)}
        own = {name: kind for name, kind in tasks.items() if kind.__module__ == module.__name__}
        if (kind := own.get(self.class_name)) is None:
            raise UserError(f"{self.path} defines no Task class {self.class_name}; it has: {', '.join(own) or 'none'}")
        lacking = [name for name in ("predicts", "config_type", "assets_type", "presets") if not hasattr(kind, name)]
        if lacking := lacking + sorted(kind.__abstractmethods__):
            raise UserError(f"{self} must also define: {', '.join(lacking)}")
        return kind

    def _module(self) -> ModuleType:
        name = f"raycipe_task_{self.sha256[:16]}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.path
            try:
                exec(compile(self.source, self.path, "exec"), vars(module))
            except Exception as error:
                del sys.modules[name]
                lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == self.path]
                place = f"{self.path}, line {lines[-1]}" if lines else self.path
                remedy = ". A task's file can import only what is installed" * isinstance(error, ImportError)
                raise UserError(f"cannot run {place}: {type(error).__name__}: {error}{remedy}") from None
        return sys.modules[name]


def is_task_file(task: str) -> bool:
    return task.endswith(".py") or ".py:" in task


def use_task(task: str) -> str:
    """The name of a task that is given by name or as `FILE.py:Class`. That file is run, so never pass stored text."""
    if not is_task_file(task):
        return task
    path, _, class_name = task.rpartition(":")
    if not class_name.isidentifier():
        raise UserError(f"name the class too, as in {task.rstrip(':')}:MyTask")
    try:
        source = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UserError(
            f"cannot read the task's file {path}: {error.strerror}. Give its path on this machine"
        ) from None
    return TaskFile(path, class_name, source).use()


def task_files() -> dict[str, TaskFile]:
    """Those that this process uses, by their tasks' names."""
    return dict(_files)


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN_TASKS


def task_paths() -> dict[str, str]:
    installed = {point.name: point.value for point in entry_points(group="raycipe.tasks")}
    return installed | _BUILT_IN_TASKS | {name: str(file) for name, file in _files.items()}


def task_type(name: str) -> "type[AnyTask]":
    if name in _files:
        return _files[name].task_type()
    paths = task_paths()
    if name not in paths:
        raise UserError(
            f"unknown task {name!r}; choose from: {', '.join(sorted(paths))}. "
            "If it is your own, install its package, or add --task FILE.py:Class"
        )
    return resolve_name(paths[name])
