import argparse

from raycipe.cli.commands.runs import add_wait_argument
from raycipe.cli.main import action_adder
from raycipe.cli.output import Output, as_yaml
from raycipe.utils.terminal import as_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser)
    add("list", _list, "list sweeps, oldest first")
    add("show", _show, "show a sweep's trials").add_argument("name", metavar="SWEEP")
    stop = add("stop", _stop, "have a sweep save its trials and end")
    stop.add_argument("name", metavar="SWEEP")
    add_wait_argument(stop)
    delete = add("delete", _delete, "delete a sweep and its trials' runs; its registered versions stay")
    delete.add_argument("name", metavar="SWEEP")


def run(args: argparse.Namespace) -> Output:
    from raycipe.storage.store import open_store
    from raycipe.sweeps.records import SweepFolder

    args.opened = open_store(args.store)
    if "name" in args:
        args.folder = SweepFolder.named(args.name, args.opened)
    return args.action(args)


def _list(args: argparse.Namespace) -> Output:
    from raycipe.inventory import list_sweeps

    sweeps = list_sweeps(args.opened)
    return Output({"sweeps": sweeps}, as_table(sweeps) or f"No sweeps in {args.opened}")


def _show(args: argparse.Namespace) -> Output:
    from raycipe.inventory import describe_sweep, list_trials

    summary, trials = describe_sweep(args.folder), list_trials(args.folder, args.opened)
    rows = [{key: trial[key] for key in ("run", "status", "steps", "value")} | trial["params"] for trial in trials]
    messages = [f"{trial['run']}: {trial['message']}" for trial in trials if trial["message"]]
    data = summary | {"trials": trials, "space": args.folder.record().settings["space"]}
    return Output(data, "\n\n".join(filter(None, [as_yaml(summary), as_table(rows), *messages])))


def _stop(args: argparse.Namespace) -> Output:
    from raycipe.inventory import stop_sweep

    row = stop_sweep(args.folder, args.opened, args.wait)
    if not row["was_running"]:
        return Output(row, f"{args.name} was not running: its state is {row['state']}")
    if row["state"] == "running":
        return Output(row, f"{args.name} has been asked to stop, and is still running")
    return Output(row, f"{args.name} has stopped. The command that started it goes on with it")


def _delete(args: argparse.Namespace) -> Output:
    from raycipe.inventory import delete_sweep

    runs = delete_sweep(args.folder, args.opened)
    text = f"Deleted {args.name} and its {len(runs)} run(s). Registered versions stay"
    return Output({"deleted": args.name, "runs": runs}, text)
