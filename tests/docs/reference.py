"""The two pages that are generated from the code. `make reference` writes them."""

import argparse
import ast
import inspect
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Literal, get_args, get_origin
from unittest.mock import patch

from raycipe.cli.commands.evaluate import add_generation_arguments
from raycipe.cli.commands.transfer import add_transfer_arguments
from raycipe.cli.main import COMMANDS
from raycipe.cli.scores import add_scoring_arguments
from raycipe.cli.training import add_training_arguments
from raycipe.storage.configs import flatten
from raycipe.sweeps.config import SweepConfig
from raycipe.training.config import RunConfig
from raycipe_models.catalog import task_type
from raycipe_models.schedules import Schedule
from raycipe_models.settings import Settings
from tests.support.real_data import ROOT

NOTICE = "<!-- Generated from the code by `make reference`. Do not edit. -->"

COMMANDS_INTRODUCTION = """# Commands and flags

This page lists what each command prints with `--help`. Each script in `jobs/` runs the command of the same name.

- `--store URI` names the store, which is a folder or an S3 prefix. It defaults to `$RAYCIPE_STORE`, or else
  `./raycipe-store`.
- `--json` makes any command print one JSON object on stdout. Progress always goes to stderr.
- `--task FILE.py:Class` lets a command load a model that was [trained from such a file](extending.md).
- `REF` is a [model reference](registry.md#model-references), such as `gepsan@best`.
- A mistake in the input exits with status 2, and the message gives the cause and a remedy."""

SETTINGS_INTRODUCTION = """# Settings

These are the keys of a config file. Each key of a run is also a flag, as in `--train.epochs 3`.
[Training](training.md#settings) explains how presets, files and flags combine. The presets `tiny` and `demo` are left
out, because they are for tests and the demo. `raycipe runs config NAME` prints every setting of an existing run."""

SHARED_FLAGS = {
    "Training flags": lambda parser: add_training_arguments(parser, seeds=False),
    "Generation flags": add_generation_arguments,
    "Scoring flags": add_scoring_arguments,
    "Transfer flags": add_transfer_arguments,
}
SETTING_HEADERS = ["Key", "Default", "Meaning"]
# A heading, the task, and the earlier task whose keys it shares.
MODELS = [
    ("GEPSAN", "gepsan", None),
    ("The Sener and Yao baseline", "sener-yao", "gepsan"),
    ("SVPC and its baselines", "svpc", None),
    ("The language model for captions", "lm-captions", None),
    ("The language model for next steps", "lm-next-step", "lm-captions"),
    ("The step finder", "find-steps", None),
]


def table(headers, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [headers, *rows]]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]])


def parser_of(add_arguments, prog="raycipe"):
    parser = argparse.ArgumentParser(prog=prog)
    add_arguments(parser)
    return parser


def flag_rows(parser):
    rows = []
    for action in parser._actions:
        if action.dest in ("help", "store", "json", "task_files") or isinstance(action.choices, dict):
            continue
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        value = " ".join(value if isinstance(value, tuple) else [value] * (2 if action.nargs == 2 else 1))
        value = {0: "", "?": f"[{value}]", "+": f"{value}..."}.get(action.nargs, value)
        usage = f"{', '.join(action.option_strings)} {value}".strip()
        required = "(required)" if action.required and action.option_strings else ""
        rows.append((f"`{usage}`", f"{action.help or ''} {required}".strip()))
    return rows


def joined(rows):
    """Names that have the same description share a row."""
    usages = {}
    for usage, meaning in rows:
        usages.setdefault(meaning, []).append(usage)
    return [(", ".join(names), meaning) for meaning, names in usages.items()]


def command_blocks(parser, shared):
    rows, links = flag_rows(parser), []
    for title, group in shared.items():
        if set(group) <= set(rows):
            rows = [row for row in rows if row not in group]
            links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
    if rows:
        yield table(["Argument", "Meaning"], rows)
    if links:
        yield f"It also takes the {' and the '.join(links)}."
    actions = [item for a in parser._actions if isinstance(a.choices, dict) for item in a.choices.items()]
    if actions:
        common = [row for row in flag_rows(actions[0][1]) if all(row in flag_rows(p) for _, p in actions)]
        rows = []
        for name, action in actions:
            own = [row for row in flag_rows(action) if row not in common]
            operands = "".join(f" {usage.strip('`')}" for usage, _ in own if not usage.startswith("`-"))
            rows.append((f"`{name}{operands}`", "", action.description))
            rows += [("", *row) for row in joined(row for row in own if row[0].startswith("`-"))]
        yield table(["Action", "Flag", "Meaning"], rows + [("every action", *row) for row in common])


def commands_page():
    shared = {title: flag_rows(parser_of(add)) for title, add in SHARED_FLAGS.items()}
    blocks = [NOTICE, COMMANDS_INTRODUCTION]
    for name, purpose in COMMANDS.items():
        module = import_module(f"raycipe.cli.commands.{name.replace('-', '_')}")
        with patch("raycipe_models.catalog.entry_points", return_value=[]):  # help would name installed plug-ins
            parser = parser_of(module.add_arguments, f"raycipe {name}")
        blocks += [f"## `{name}`", f"{purpose[0].upper()}{purpose[1:]}.", *command_blocks(parser, shared)]
    for title, rows in shared.items():
        blocks += [f"## {title}", table(["Flag", "Meaning"], rows)]
    return "\n\n".join(blocks) + "\n"


@cache
def docstrings(kind):
    """The string under each field, in the class or a base."""
    if kind is Settings:
        return {}
    return docstrings(kind.__base__) | {
        field.target.id: " ".join(below.value.value.split())
        for field, below in pairwise(ast.parse(inspect.getsource(kind)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def shown(value):
    match value:
        case None:
            return "unset"
        case bool():
            return str(value).lower()
        case int() | float():
            return f"{value:g}"
        case list() | tuple():
            return ", ".join(map(shown, value))
        case Schedule():
            return shown(value.shape)
    return f"`{value}`"


def setting_rows(kind, prefix=""):
    """A field without a docstring is a section. That of the model depends on the task, and has tables of its own."""
    rows = []
    for name, field in kind.model_fields.items():
        key, meaning = prefix + (field.alias or name), docstrings(kind).get(name)
        if meaning is None:
            assert getattr(field.annotation, "model_fields", None), f"{kind.__name__}.{name} needs a docstring"
            rows += setting_rows(field.annotation, f"{key}.") if name != "model" else []
            continue
        if get_origin(field.annotation) is Literal:
            meaning += f" The choices are {shown(get_args(field.annotation))}."
        rows.append((f"`{key}`", "" if field.is_required() else shown(field.default), meaning))
    return rows


def presets_of(task):
    """Each preset's settings, and what fine-tuning changes in them."""
    kind = task_type(task)
    names = [name for name in kind.presets if name not in ("tiny", "demo")]
    configs = {name: flatten(RunConfig.load(overrides={"preset": name}, task=task).model_dump()) for name in names}
    return configs, {name: flatten(kind.finetuning.get(name, {})) for name in names}


def assignments(settings):
    return ", ".join(f"`{key}={shown(value).strip('`')}`" for key, value in sorted(settings.items()))


def preset_blocks(task):
    """Only the keys in which the presets differ get a table."""
    kind = task_type(task)
    configs, finetuning = presets_of(task)
    first, *_ = configs.values()
    keys = sorted({key for name in configs for key in flatten(kind.presets[name])} & set(first))
    common = {key: first[key] for key in keys if all(config[key] == first[key] for config in configs.values())}
    rows = [[f"`{key}`", *(shown(config[key]) for config in configs.values())] for key in keys if key not in common]
    subject = "Every preset" if rows else "It"
    yield f"The default preset is `{kind.default_presets[0]}`. {subject} sets {assignments(common)}."
    if rows:
        yield table(["Key", *(f"`{name}`" for name in configs)], rows)
    for names, changes in joined((f"`{name}`", assignments(changes)) for name, changes in finetuning.items()):
        yield f"[Fine-tuning](transfer.md#fine-tuning) from {names.replace(', ', ' or ')} sets {changes}."


def model_blocks(task, sibling):
    rows, presets = setting_rows(task_type(task).config_type, "model."), list(preset_blocks(task))
    if not sibling:
        return [table(SETTING_HEADERS, rows), *presets]
    listed = setting_rows(task_type(sibling).config_type, "model.")
    keys, meanings = {key for key, _, _ in rows}, {key: meaning for key, _, meaning in listed}
    shared, lacking = [key for key in meanings if key in keys], [key for key in meanings if key not in keys]
    inherited = f"all but {', '.join(lacking)}" if len(lacking) < len(shared) else ", ".join(shared)
    defaults = [
        f"{key} ({default})"
        for key, default, _ in rows
        if key in meanings and (key, default, meanings[key]) not in listed
    ]
    own = [row for row in rows if row[2] != meanings.get(row[0])]
    return [
        f"Of the keys of `{sibling}`, it has {inherited}. These have other defaults: {', '.join(defaults)}.",
        *([table(SETTING_HEADERS, own)] if own else []),
        *([f"Its presets are those of `{sibling}`."] if presets == list(preset_blocks(sibling)) else presets),
    ]


def settings_page():
    blocks = [NOTICE, SETTINGS_INTRODUCTION]
    blocks += [
        "## A run",
        "A preset may replace any of these defaults.",
        table(SETTING_HEADERS, setting_rows(RunConfig)),
    ]
    blocks += ["## A schedule", "Every key that ends in `_schedule` holds these."]
    blocks.append(table(SETTING_HEADERS, setting_rows(Schedule)))
    for title, task, sibling in MODELS:
        blocks += [f"## {title}", *model_blocks(task, sibling)]
    blocks += ["## A sweep", "[Sweeps](sweeps.md#the-file) has an example."]
    blocks.append(table(SETTING_HEADERS, setting_rows(SweepConfig)))
    return "\n\n".join(blocks) + "\n"


GENERATED = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for file, page in GENERATED.items():
        (ROOT / "docs" / file).write_text(page())
