import argparse

from raycipe.cli.main import action_adder
from raycipe.cli.output import Output, as_yaml
from raycipe.utils.terminal import as_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser)
    add("list", _list, "list prepared datasets, oldest first")
    add("show", _show, "show a dataset's sources, options and runs").add_argument("name", metavar="DATASET")
    delete = add("delete", _delete, "delete a prepared dataset; its source files stay")
    delete.add_argument("name", metavar="DATASET")
    delete.add_argument("--force", action="store_true", help="even if runs were trained on it")


def run(args: argparse.Namespace) -> Output:
    from raycipe.storage.store import open_store

    args.opened = open_store(args.store)
    return args.action(args)


def _list(args: argparse.Namespace) -> Output:
    from raycipe.inventory import list_datasets

    datasets = list_datasets(args.opened)
    rows = [
        {"dataset": row["dataset"], **row["splits"], "streams": list(row["streams"])}
        | {key: row[key] for key in ("synthetic", "created")}
        for row in datasets
    ]
    return Output({"datasets": datasets}, as_table(rows) or f"No datasets in {args.opened}")


def _show(args: argparse.Namespace) -> Output:
    from raycipe.inventory import dataset_named, describe_dataset, runs_on

    dataset = dataset_named(args.name, args.opened)
    manifest = dataset.manifest
    data = describe_dataset(dataset) | {
        "uri": str(dataset.root),
        "sources": manifest.sources,
        "options": manifest.options,
        "encoders": {name: stream.encoder and stream.encoder.name for name, stream in manifest.streams.items()},
        "dropped": manifest.dropped.counts,
        "adjusted": manifest.adjusted.counts,
        "runs": [row["run"] for row in runs_on([args.name, dataset.name], args.opened)],
    }
    return Output(data, as_yaml(data))


def _delete(args: argparse.Namespace) -> Output:
    from raycipe.inventory import delete_dataset

    delete_dataset(args.name, args.opened, args.force)
    return Output({"deleted": args.name}, f"Deleted {args.name}")
