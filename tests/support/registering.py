"""Registering without training. Light to import, because many processes do."""

import uuid

from raycipe.registry.exported import read_exported
from raycipe.registry.registry import Registry
from raycipe.storage.location import locate


def register_copy(registry, exported, name="m", **score):
    version, files = read_exported(locate(exported))
    same = {field: getattr(version, field) for field in ("task", "synthetic", "metrics", "lineage")}
    return registry.register(name, files, origin=uuid.uuid4().hex, score=version.score.model_copy(update=score), **same)


def register_when_all_are_ready(barrier, store, exported, value):
    registry = Registry(store)
    registry.names()
    barrier.wait(timeout=200)
    register_copy(registry, exported, value=value)
