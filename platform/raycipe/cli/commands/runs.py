import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from raycipe.cli.main import action_adder
from raycipe.cli.output import Output, as_yaml
from raycipe.cli.training import add_resuming_arguments, next_command, overrides_of, report, suggest_evaluation
from raycipe.evaluation.metric_names import HEADLINE_METRICS
from raycipe.utils.terminal import as_table, cell

if TYPE_CHECKING:
    from raycipe.runs.run import Run
    from raycipe.storage.store import Store

_FILTERS = ("state", "task", "dataset", "sweep", "group")
_COLUMNS = ("run", "task", "state", "step", "metric", "best", "dataset", "synthetic", "updated")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser)
    listing = add("list", _list, "list runs, oldest first, with trials under their sweep")
    for key in _FILTERS:
        listing.add_argument(f"--{key}", help=f"only the runs of this {key}")
    add("show", _show, "show a run's settings, validations and checkpoints").add_argument("name", metavar="RUN")
    add("config", _config, "print the YAML that trains the same model again").add_argument("name", metavar="RUN")
    add("diff", _diff, "show how two runs differ").add_argument("names", nargs=2, metavar="RUN")
    resume = add("resume", _resume, "go on training with the run's own settings")
    resume.add_argument("run_name", metavar="RUN")
    add_resuming_arguments(resume)
    register = add("register", _register, "register a run's best checkpoint so far")
    register.add_argument("name", metavar="RUN")
    register.add_argument("--as", "--register", dest="model", metavar="NAME", help="default: the run's own choice")
    stop = add("stop", _stop, "have a run's job save and end, on whichever machine it runs")
    stop.add_argument("names", nargs="+", metavar="RUN", help="or a group of seeds")
    add_wait_argument(stop)
    delete = add("delete", _delete, "delete a run's checkpoints and logs; its registered versions stay")
    delete.add_argument("names", nargs="+", metavar="RUN", help="or a group of seeds")
    delete.add_argument("--force", action="store_true", help="even if it seems to be running, or is damaged")


def add_wait_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", type=float, default=60, metavar="SECONDS", help="for the job to end (default 60)")


def run(args: argparse.Namespace) -> Output:
    from raycipe.storage.store import open_store

    args.opened = open_store(args.store)
    return args.action(args)


def _named(names: Sequence[str], store: "Store") -> list["Run"]:
    from raycipe.runs.run import Run

    return list(dict.fromkeys(run for name in names for run in Run.called(name, store) or [Run.named(name, store)]))


def _list(args: argparse.Namespace) -> Output:
    from raycipe.inventory import list_runs

    runs = [row for row in list_runs(args.opened) if all(getattr(args, key) in (None, row[key]) for key in _FILTERS)]
    blocks = [as_table([{key: row[key] for key in _COLUMNS} for row in runs if not row["sweep"]])]
    for sweep in dict.fromkeys(row["sweep"] for row in runs if row["sweep"]):
        trials = sorted((row for row in runs if row["sweep"] == sweep), key=lambda row: (row["trial"], row["run"]))
        rows = [{key: row[key] for key in ("run", "state", "step", "best")} | (row["params"] or {}) for row in trials]
        blocks.append(f"Sweep {sweep}, on {trials[0]['dataset']}, by {trials[0]['metric']}:\n{as_table(rows)}")
    such = "such " * any(getattr(args, key) for key in _FILTERS)
    return Output({"runs": runs}, "\n\n".join(filter(None, blocks)) or f"No {such}runs in {args.opened}")


def _show(args: argparse.Namespace) -> Output:
    from raycipe.inventory import describe_run
    from raycipe.runs.checkpoints import Checkpoints
    from raycipe.runs.heartbeat import last_heartbeat
    from raycipe.runs.run import Run

    run = Run.named(args.name, args.opened)
    record, status, beat = run.record(), run.status(), last_heartbeat(run)
    data = describe_run(run, args.opened) | {"uri": str(run.root)} | record.model_dump(mode="json", exclude={"name"})
    if status:
        data |= status.model_dump(mode="json", include={"message", "losses", "validations", "floors"})
    data["job"] = beat and beat.model_dump(include={"host", "pid", "ray_job"})
    data["checkpoints"] = Checkpoints(run).names()
    return Output(data, as_yaml(data))


def _config(args: argparse.Namespace) -> Output:
    from raycipe.training.stored import run_config

    config = run_config(args.name, args.opened).model_dump(mode="json", exclude={"name"})
    return Output({"run": args.name, "config": config}, as_yaml(config))


def _diff(args: argparse.Namespace) -> Output:
    from raycipe.inventory import run_differences
    from raycipe.runs.run import Run

    found = run_differences([Run.named(name, args.opened) for name in args.names])

    def is_shown(kind: str, key: str) -> bool:
        return kind != "validation" or key in ("step", *HEADLINE_METRICS) or key.endswith("_nll")

    def table(kind: str, values: dict[str, list[Any]]) -> str:
        rows = [
            {f"{kind}:": key} | {name: cell(value) or "none" for name, value in zip(args.names, both, strict=True)}
            for key, both in values.items()
            if is_shown(kind, key)
        ]
        return as_table(rows) or ("" if kind == "validation" else f"No difference in {kind}.")

    blocks = [table(kind, values) for kind, values in found.items()]
    return Output({"runs": args.names, **found}, "\n\n".join(filter(None, blocks)))


def _resume(args: argparse.Namespace) -> Output:
    from raycipe.training.stored import resume

    result = resume(args.run_name, overrides_of(args), args.opened)
    return report(result, suggest_evaluation(args, result))


def _register(args: argparse.Namespace) -> Output:
    from raycipe.training.stored import register_run

    version = register_run(args.name, args.model, args.opened)
    data = {"model": version.ref, "run": args.name, "step": version.lineage.step, "metrics": version.metrics}
    return Output(data, f"The checkpoint of step {version.lineage.step} of {args.name} is {version.ref}")


def _stop(args: argparse.Namespace) -> Output:
    from raycipe.inventory import stop_runs
    from raycipe.runs.run import LIVE_STATES

    def outcome(row: dict[str, Any]) -> str:
        if not row["was_running"]:
            return f"{row['run']} was not running: its state is {row['state']}"
        if row["state"] in LIVE_STATES:
            return f"{row['run']} has been asked to stop, and is still {row['state']}"
        resume = next_command(args, "runs", "resume", row["run"])
        return f"{row['run']} stopped at step {row['step']}. To go on: {resume}"

    rows = stop_runs(_named(args.names, args.opened), args.opened, args.wait)
    return Output({"runs": rows}, "\n".join(map(outcome, rows)))


def _delete(args: argparse.Namespace) -> Output:
    from raycipe.inventory import delete_runs

    runs = _named(args.names, args.opened)
    delete_runs(runs, args.opened, args.force)
    names = [run.name for run in runs]
    return Output({"deleted": names}, f"Deleted {', '.join(names)}. Registered versions stay")
