"""Prints, as JSON, what the Raycipe on the path offers to programs: names, arguments, fields and flags."""

import argparse
import dataclasses
import inspect
import json
from importlib import import_module

import raycipe
from raycipe.cli.main import COMMANDS
from raycipe_models.catalog import task_paths, task_type
from raycipe_models.task import ModelConfig

MODULES = [f"raycipe_models.{name}" for name in ("task", "corpus", "records", "encoders.base", "encoders.frames")]
NAMED_IN_THE_MANUAL = [
    "raycipe.data.resplit.resplit",
    "raycipe.data.readers.recipes.open_recipes",
    "raycipe.data.sample.generator.sample_procedures",
    "raycipe.evaluation.options.Scoring",
    "raycipe.evaluation.evaluate.Generation",
]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("raycipe")


def described(name, thing):
    """Pairs of a name and its parameters, each with its kind and whether it must be given."""
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        parameters = inspect.signature(thing).parameters.values()
        yield name, [[each.name, each.kind.name, each.default is each.empty] for each in parameters]
        return
    yield name, []
    if inspect.isclass(thing):
        fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        yield from ((f"{name}.{field}", []) for field in [*fields, *getattr(thing, "model_fields", ())])
        for member in {member for base in filter(is_ours, thing.__mro__) for member in vars(base)}:
            if member == "__init__" or not member.startswith(("_", "model_")):
                value = getattr(thing, member, None)
                yield from described(f"{name}.{member}", value if inspect.isroutine(value) else None)


def surface():
    for name in raycipe.__all__:
        yield from described(f"raycipe.{name}", getattr(raycipe, name))
    for path in NAMED_IN_THE_MANUAL:
        module, _, name = path.rpartition(".")
        yield from described(path, getattr(import_module(module), name))
    for module in MODULES:
        for name, thing in vars(import_module(module)).items():
            if not name.startswith("_") and getattr(thing, "__module__", None) == module:
                yield from described(f"{module}.{name}", thing)
    for task in map(task_type, task_paths()):
        yield f"{task.__module__}.{task.__name__}", []
        for name, thing in vars(import_module(task.config_type.__module__)).items():
            if thing in task.config_type.__mro__ and issubclass(thing, ModelConfig) and thing is not ModelConfig:
                yield from described(f"{task.config_type.__module__}.{name}", thing)
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        import_module(f"raycipe.cli.commands.{command.replace('-', '_')}").add_arguments(parser)
        yield from flags(command, parser)


def flags(command, parser):
    for action in parser._actions:
        yield from ((f"{command} {flag}", []) for flag in action.option_strings)
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(f"{command} {name}", inner)


if __name__ == "__main__":
    print(json.dumps(dict(surface())))
