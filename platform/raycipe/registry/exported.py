"""A model as a folder of its own, outside any store."""

import logging
import re
from collections.abc import Mapping

from raycipe.errors import UserError
from raycipe.registry.model_files import BRIDGE_ARRAYS, BRIDGE_CARD, CARD, MODEL_FILES, WEIGHTS, task_from_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.storage.documents import read_verified
from raycipe.storage.location import Location, NoConditionalWrites, locate
from raycipe.storage.store import StoreLike

log = logging.getLogger(__name__)

RECORD = "version.json"
README = "README.md"
_LONGEST_FILE_NAME = 255


def export_model(
    registry: Registry, ref: str, out: str, extras: Mapping[str, bytes] | None = None, readme: str | None = None
) -> Version:
    """An export that was interrupted goes on. Nothing else in the folder is ever replaced, not even an older card."""
    version, folder = registry.resolve(ref), locate(out)
    files = registry.files(version) | dict(extras or {}) | {RECORD: version.to_bytes()}
    taken = UserError(f"{folder} is not empty: export to a new folder")
    present = [] if folder.is_file() else [name for name in folder.children() if not name.startswith(".")]
    if RECORD in present and README in present:
        present.remove(README)
        if readme and not _holds(folder / README, readme.encode()) and _holds(folder / RECORD, files[RECORD]):
            log.warning("warning: %s stays as it is. For a new card, delete it and export again", folder / README)
    elif readme:
        files[README] = readme.encode()
    if folder.is_file() or any(not _holds(folder / name, files.get(name)) for name in present):
        raise taken
    for name, data in files.items():
        try:
            if not ((folder / name).create(data) or _holds(folder / name, data)):
                raise taken  # by another export, just now
        except NoConditionalWrites:  # as on a memory stick
            (folder / name).write_bytes(data)
    return version


def _holds(file: Location, data: bytes | None) -> bool:
    return data is not None and file.is_file() and file.read_bytes() == data


def exported_folder(ref: str, store: StoreLike) -> Location | None:
    """The folder that a reference means, or None if it is to the registry, which wins where both would fit."""
    if "/" in ref:
        return locate(ref).target()
    if len(ref) > _LONGEST_FILE_NAME or not (locate(ref) / RECORD).is_file():
        return None
    if not Registry(store).has(ref):
        return locate(ref).target()
    log.warning("warning: taking %s from the registry. For the folder of that name, write ./%s", ref, ref)
    return None


def read_exported(folder: Location) -> tuple[Version, dict[str, bytes]]:
    if not (folder / RECORD).is_file():
        raise UserError(f"{folder} is not an exported model: it has no {RECORD}. Make one with `raycipe models export`")
    version = Version.read(folder / RECORD)
    names = set(version.files)
    is_whole = {CARD, WEIGHTS} <= names and (BRIDGE_CARD in names) == (BRIDGE_ARRAYS in names)
    if not (is_whole and all(re.fullmatch(MODEL_FILES, name) for name in names)):
        raise UserError(f"{folder / RECORD} is damaged: it must list {CARD} and {WEIGHTS}, and only a model's files")
    return version, read_verified(folder, version.files)


def import_model(registry: Registry, source: str, name: str | None = None) -> Version:
    version, files = read_exported(locate(source))
    task_from_files(files, source)  # a version must load
    kept = {field: getattr(version, field) for field in ("origin", "task", "synthetic", "metrics", "score", "lineage")}
    return registry.register(name or version.name, files, imported_from=version.ref, **kept)
