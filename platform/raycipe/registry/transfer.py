"""A model as a folder of its own, outside any store."""

from raycipe.errors import UserError
from raycipe.registry.model_files import CARD, WEIGHTS, task_from_files
from raycipe.registry.registry import Registry
from raycipe.registry.version import Version
from raycipe.runtime.checksums import read_verified, write_files
from raycipe.runtime.location import Location, locate
from raycipe.transfer import bridge

RECORD = "version.json"


def export_model(registry: Registry, ref: str, out: str) -> Version:
    version, folder = registry.resolve(ref), locate(out)
    if folder.is_file() or folder.children():
        raise UserError(f"{folder} is not empty: export to a new folder")
    write_files(folder, registry.files(version))
    version.write(folder / RECORD)
    return version


def read_exported(folder: Location) -> tuple[Version, dict[str, bytes]]:
    if not (folder / RECORD).is_file():
        raise UserError(f"{folder} is not an exported model: it has no {RECORD}. Make one with `raycipe models export`")
    version = Version.read(folder / RECORD)
    if set(version.files) not in ({CARD, WEIGHTS}, {CARD, WEIGHTS, bridge.CARD, bridge.ARRAYS}):
        raise UserError(f"{folder / RECORD} is damaged: it must list {CARD} and {WEIGHTS}")
    return version, read_verified(folder, version.files)


def import_model(registry: Registry, source: str, name: str | None = None) -> Version:
    version, files = read_exported(locate(source))
    task_from_files(files, source)  # a version must load
    kept = {field: getattr(version, field) for field in ("origin", "task", "synthetic", "metrics", "score", "lineage")}
    return registry.register(name or version.name, files, imported_from=version.ref, **kept)
