"""The `raycipe` command.

Each command is a module of `raycipe.cli.commands` with `add_arguments(parser)` and `run(args) -> Output`.
They import torch and Ray inside `run`, so that help is immediate.
"""

import argparse
import contextlib
import difflib
import io
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import NoReturn

from raycipe.cli.output import Output
from raycipe.errors import Stopped, UserError, shortages_explained
from raycipe_models.catalog import task_type, use_task

COMMANDS = {
    "prepare": "turn recipes or annotated videos into a dataset",
    "train": "train any task, by its name or from a config file",
    "pretrain": "train GEPSAN to propose the next step",
    "finetune": "train a registered model further, on text, video or speech",
    "transfer": "carry a model trained on text over to video, without training",
    "train-svpc": "train SVPC or a baseline to caption videos",
    "sweep": "search hyperparameters with Ray Tune and Optuna",
    "evaluate": "generate with a model and score it, beside simple floors",
    "compare": "score groups of seeds, and test whether they differ",
    "score": "score a predictions file against annotations",
    "folds": "run GEPSAN's protocols on four folds of dishes: seen, unseen and zero-shot",
    "predict": "propose next steps",
    "infer": "caption an archive of videos",
    "search": "find steps in the results of infer, by what is seen and said",
    "analyze": "look inside SVPC's simulator, or measure sentence-to-clip retrieval",
    "report": "write an HTML report of runs, models, a sweep or an archive",
    "benchmark": "measure speed against this machine's own baselines",
    "doctor": "check the cluster and the store",
    "models": "list, show, alias, export, import and delete registered models",
    "runs": "list, show, resume, stop, register, diff and delete training runs",
    "sweeps": "list, show, stop and delete sweeps",
    "datasets": "list, show and delete prepared datasets",
    "clean": "remove files that nothing needs",
}
_LOAD_MODELS = {
    *("finetune", "transfer", "sweep", "evaluate", "compare", "folds", "predict", "infer"),
    *("analyze", "report", "models", "runs"),
}

Action = Callable[[argparse.Namespace], Output]


class _ShowVersion(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from raycipe.utils.versions import code_versions

        versions = code_versions()
        commit = f" (commit {versions['git']})" if "git" in versions else ""
        print(f"raycipe {versions.get('raycipe', 'not installed')}{commit}")
        parser.exit()


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="raycipe", description="Cooking-video models on Ray.")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if argv and argv[0] == name:
            module = import_module(f"raycipe.cli.commands.{name.replace('-', '_')}")
            add_common_arguments(command)
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
    rest, overrides = _take_overrides(argv)
    args, unknown = parser.parse_known_args(
        rest, argparse.Namespace(store=None, json=False, task_files=[], parser=parser)
    )
    if unknown := unknown + [f"--{key}" for key in overrides if "overrides" not in args]:
        nearest = difflib.get_close_matches(unknown[0].partition("=")[0], args.parser._option_string_actions, n=1)
        args.parser.error(
            f"unrecognized arguments: {' '.join(unknown)}" + "".join(f"; did you mean {n}?" for n in nearest)
        )
    args.overrides = overrides
    return args


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        metavar="URI",
        default=argparse.SUPPRESS,
        help="a folder or s3://bucket/prefix (default: $RAYCIPE_STORE, else ./raycipe-store)",
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object")
    if parser.prog.split()[1] in _LOAD_MODELS and not parser.prog.endswith(" list"):
        parser.add_argument(
            "--task",
            dest="task_files",
            action="append",
            default=argparse.SUPPRESS,
            metavar="FILE.py:Class",
            help="the code of a model that was trained from such a file; it is never run unless named here",
        )


def _take_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out `--section.key VALUE` and `--section.key=VALUE`, which argparse cannot declare."""
    rest, overrides = [], {}
    words = iter(argv)
    for word in words:
        key, equals, value = word.partition("=")
        if not (key.startswith("--") and "." in key and " " not in key):
            rest.append(word)
            continue
        value = value if equals else next(words, "--")
        if value.startswith("--"):
            raise UserError(f"{key} needs a value")
        overrides[key[2:]] = value
    return rest, overrides


@contextlib.contextmanager
def _logs_on_stderr() -> Iterator[None]:
    """Keep stdout for the result: libraries print there too."""
    logger = logging.getLogger("raycipe")
    handler = logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        logger.removeHandler(handler)


def main(argv: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as Python's stderr does with what a terminal cannot show
    try:
        args = _parse(argv)
        with _logs_on_stderr(), shortages_explained():
            for task in args.task_files:
                task_type(use_task(task))
            output = args.run(args)
    except Stopped as stopped:
        output = Output(stopped.outcome, "Stopped on request")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    print(json.dumps(output.data, allow_nan=False) if args.json else output.text, flush=True)
    return output.code


def run(command: str | None = None) -> NoReturn:
    """The entry point of `raycipe`, and of each script in `jobs/` with its command."""
    try:
        sys.exit(main([command, *sys.argv[1:]] if command else sys.argv[1:]))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def action_adder(parser: argparse.ArgumentParser) -> Callable[[str, Action, str], argparse.ArgumentParser]:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Action, purpose: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=purpose, description=purpose)
        add_common_arguments(added)
        added.set_defaults(action=action, parser=added)
        return added

    return add
