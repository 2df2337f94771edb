"""From names to a report file."""

import difflib
import logging
import re
from collections.abc import Sequence
from functools import cache

from raycipe.analysis.subject import dataset_without_ray
from raycipe.errors import UserError, at_least
from raycipe.inference.output import OutputFolder
from raycipe.registry.exported import RECORD as EXPORT_RECORD
from raycipe.registry.exported import exported_folder, read_exported
from raycipe.registry.registry import Registry
from raycipe.reports import archive, sweep
from raycipe.reports.comparison import comparison_page
from raycipe.reports.evaluations import evaluations_on, stored_evaluations
from raycipe.reports.page import HTML, format_of, write_page
from raycipe.reports.run import ANALYSED_VIDEOS, run_page
from raycipe.reports.trained import Trained, all_versions
from raycipe.runs.best import RUN_PREFIX
from raycipe.runs.run import Run
from raycipe.storage.location import Place, locate
from raycipe.storage.store import Store, StoreLike, is_name, open_store
from raycipe.sweeps.records import SweepFolder

log = logging.getLogger(__name__)

Subject = Trained | SweepFolder | OutputFolder


def report(
    names: Place | Sequence[Place],
    out: Place = "report.html",
    *,
    data: str | None = None,
    split: str | None = None,
    meteor: bool = True,
    analyses: bool = True,
    limit: int | None = None,
    store: StoreLike = None,
) -> str:
    """Write a report of runs or models, a sweep or an archive's results, and return its place. No Ray is started.

    The suffix of `out` chooses the format. With `data`, models that lack an evaluation on it are evaluated first.
    """
    store, file = open_store(store), locate(out)
    form = format_of(file)
    at_least("--limit", limit, 1)
    if split and not data:
        raise UserError("--split needs --data, the dataset to evaluate on")
    subjects = _find(names if isinstance(names, Sequence) and not isinstance(names, str) else [names], store)
    models = [subject for subject in subjects if isinstance(subject, Trained)]
    first = subjects[0]
    if not isinstance(first, Trained) and data:
        raise UserError("--data evaluates runs and models: leave it out for a sweep or an archive")

    if isinstance(first, SweepFolder):
        page = sweep.sweep_page(first, store)
    elif isinstance(first, OutputFolder):
        page = archive.archive_page(first, limit) if form in HTML else archive.archive_tables(first, limit)
    else:
        dataset = dataset_without_ray(data, store) if data else None
        evaluations = (
            evaluations_on(dataset, split or "test", models, store, meteor)
            if dataset
            else stored_evaluations(models, store)
        )
        if len(models) == 1 and form in HTML:
            page = run_page(first, evaluations, dataset, (limit or ANALYSED_VIDEOS) * analyses)
        else:
            page = comparison_page(models, evaluations)
    for warning in page.warnings:
        log.warning("warning: %s", warning)
    write_page(page, file)
    return str(file)


def _find(names: Sequence[Place], store: Store) -> list[Subject]:
    registry, versions = Registry(store), cache(lambda: all_versions(store))

    def find(name: str) -> Subject:
        kind, _, bare = re.sub(f"^{RUN_PREFIX}", "runs/", name).rpartition("/")
        if kind in ("", "runs", "sweeps") and is_name(bare) and not name.startswith("/"):
            run, folder = Run.named(bare, store), SweepFolder.named(bare, store)
            is_run = kind != "sweeps" and run.exists()
            is_sweep = kind != "runs" and folder.exists()
            if is_run and is_sweep:
                raise UserError(f"{name} is both a run and a sweep: write runs/{name} or sweeps/{name}")
            if is_run or is_sweep:
                return Trained.of_run(run, store, versions()) if is_run else folder
        place = locate(name)
        if output := OutputFolder.find(place):
            if registry.has(name):
                log.warning("warning: taking %s for the folder. For the model, write %s@latest", name, name)
            return output
        if (place / EXPORT_RECORD).is_file() and (exported := exported_folder(name, store)):
            return Trained.of_version(read_exported(exported)[0], str(exported), store)
        if "/" not in name and ({":", "@"} & set(name) or name in registry.names()):
            version = registry.resolve(name)
            return Trained.of_version(version, version.ref, store)
        nearest = difflib.get_close_matches(name, [*store.names("run"), *store.names("sweep"), *registry.names()])
        raise UserError(
            f"{name!r} is no run, sweep or model in {store}, and no folder that `raycipe infer` wrote"
            + (f"; did you mean {' or '.join(nearest)}?" if nearest else ". See `raycipe runs list`")
        )

    def expanded(name: str) -> list[str]:
        return [f"runs/{run.name}" for run in Run.of_group(name, store)] or [name]

    subjects = [find(name) for name in dict.fromkeys(each for given in names for each in expanded(str(given)))]
    if not subjects or (len(subjects) > 1 and not all(isinstance(subject, Trained) for subject in subjects)):
        raise UserError("name one or more runs or models, or else one sweep or archive alone")
    return subjects
