import argparse
from typing import TYPE_CHECKING, Any

from raycipe.cli.main import action_adder
from raycipe.cli.output import Output, as_yaml
from raycipe.utils.terminal import as_table

if TYPE_CHECKING:
    from raycipe.runs.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser)
    add("list", _list, "list runs, oldest first")
    add("show", _show, "show a run's settings, validations and checkpoints").add_argument("name", metavar="RUN")


def run(args: argparse.Namespace) -> Output:
    return args.action(args)


def _summary(run: "Run") -> dict[str, Any]:
    from raycipe.runs.checkpoints import ranked

    record, status = run.record(), run.status()
    metric = record.config["validation"]["metric"]
    best = ranked(status.validations, metric) if status else []
    return {
        "run": run.name,
        "task": record.config["task"],
        "state": status.state if status else "starting",
        "step": status.step if status else 0,
        "metric": metric,
        "best": best[0].metrics[metric] if best else None,
        "dataset": record.data.name,
        "synthetic": record.data.synthetic,
        "updated": status.updated if status else record.created,
    }


def _list(args: argparse.Namespace) -> Output:
    from raycipe.runs.run import Run
    from raycipe.storage.documents import passing_over_damage
    from raycipe.storage.store import open_store

    store = open_store(args.store)
    runs = []
    for each in Run.all(store):
        with passing_over_damage():
            runs.append(_summary(each))
    runs.sort(key=lambda summary: summary["updated"])
    return Output({"runs": runs}, as_table(runs) or f"No runs in {store}")


def _show(args: argparse.Namespace) -> Output:
    from raycipe.runs.checkpoints import Checkpoints
    from raycipe.runs.run import Run
    from raycipe.storage.store import open_store

    run = Run.named(args.name, open_store(args.store))
    record, status = run.record(), run.status()
    data = _summary(run) | {"uri": str(run.root)} | record.model_dump(mode="json", exclude={"name"})
    if status:
        data |= status.model_dump(mode="json", include={"message", "losses", "validations", "floors"})
    data["checkpoints"] = Checkpoints(run).names()
    return Output(data, as_yaml(data))
