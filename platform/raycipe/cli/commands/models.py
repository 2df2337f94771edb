import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from raycipe.cli.main import action_adder
from raycipe.cli.output import Output, as_yaml
from raycipe.utils.terminal import as_table

if TYPE_CHECKING:
    from raycipe.registry.registry import Registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser)
    add("list", _list, "list versions").add_argument("name", nargs="?", help="only this model")
    add("show", _show, "show a version's scores, lineage and alias history").add_argument("ref", metavar="REF")
    alias = add("alias", _alias, "point an alias at a version")
    alias.add_argument("ref", metavar="REF")
    alias.add_argument("alias", metavar="ALIAS")
    alias.add_argument("--remove", action="store_true", help="remove the alias from REF's model instead")
    export = add("export", _export, "copy a version to a folder that loads without the store")
    export.add_argument("ref", metavar="REF")
    export.add_argument("out", metavar="FOLDER")
    export.add_argument("--terms", metavar="TEXT", help="the licence or terms to state in the model card")
    export.add_argument("--no-sentences", action="store_true", help="leave out the training sentences, for pictures")
    imported = add("import", _import, "register an exported folder, or a checkpoint of SVPC's own code")
    imported.add_argument("source", metavar="FOLDER|FILE.chkpt")
    imported.add_argument("--words", metavar="FILE", help="a checkpoint's vocabulary: cache/yc2_word2idx.json")
    imported.add_argument("--verbs", metavar="FILE", help="a checkpoint's actions: cache/bosselut_verb_vocab.json")
    imported.add_argument("--name", help="default: the name it was exported under")
    delete = add("delete", _delete, "delete a version's files; its number is never used again")
    delete.add_argument("ref", metavar="NAME:NUMBER")
    delete.add_argument("--force", action="store_true", help="even if an alias points at it")


def run(args: argparse.Namespace) -> Output:
    return args.action(args)


def _registry(args: argparse.Namespace) -> "Registry":
    from raycipe.registry.registry import Registry

    return Registry(args.store)


def _list(args: argparse.Namespace) -> Output:
    registry = _registry(args)
    models: list[dict[str, Any]] = []
    names = registry.names()
    if args.name:
        names = [args.name if args.name in names else registry.resolve(args.name).name]
    for name in names:
        aliases = registry.aliases(name)
        models += [
            {
                "model": version.ref,
                "aliases": [alias for alias, number in aliases.items() if number == version.number],
                "metric": version.score and version.score.metric,
                "value": version.score and version.score.value,
                "dataset": version.lineage.dataset,
                "synthetic": version.synthetic,
                "run": version.lineage.run,
                "created": version.created,
            }
            for version in registry.versions(name)
        ]
    return Output({"models": models}, as_table(models) or f"No models in {registry.store}")


def _show(args: argparse.Namespace) -> Output:
    registry = _registry(args)
    version = registry.resolve(args.ref)
    history = {
        alias: [move.model_dump() for move in registry.alias(version.name, alias).history()]
        for alias in registry.alias_names(version.name)
    }
    aliases = [alias for alias, moves in history.items() if moves and moves[-1]["number"] == version.number]
    data = {
        "model": version.ref,
        "aliases": aliases,
        **version.model_dump(mode="json"),
        "alias_history": history,
    }
    return Output(data, as_yaml(data))


def _alias(args: argparse.Namespace) -> Output:
    registry = _registry(args)
    if args.remove:
        name = registry.resolve(args.ref).name
        registry.remove_alias(name, args.alias)
        return Output({"alias": f"{name}@{args.alias}", "model": None}, f"Removed {name}@{args.alias}")
    version = registry.set_alias(args.ref, args.alias)
    alias = f"{version.name}@{args.alias}"
    return Output({"alias": alias, "model": version.ref}, f"{alias} is now {version.ref}")


def _export(args: argparse.Namespace) -> Output:
    from raycipe.sharing import export_model

    export = export_model(args.ref, args.out, terms=args.terms, sentences=not args.no_sentences, store=args.store)
    lines = [f"Exported {export.model} to {export.path}, with its model card in README.md"]
    if export.sentences:
        lines += [f"It holds {export.sentences:,} training sentences, for pictures; --no-sentences leaves them out"]
    lines += [f"Elsewhere it downloads {name}" for name in export.downloads]
    lines += [f"It lacks {thing}" for thing in export.missing]
    return Output(dataclasses.asdict(export), "\n".join(lines))


def _import(args: argparse.Namespace) -> Output:
    from raycipe.sharing import import_model

    version = import_model(args.source, args.name, words=args.words, verbs=args.verbs, store=args.store)
    return Output({"model": version.ref}, f"{args.source} is {version.ref}")


def _delete(args: argparse.Namespace) -> Output:
    version = _registry(args).delete(args.ref, args.force)
    ref = version.ref if version else args.ref
    return Output({"deleted": ref}, f"Deleted {ref}")
