"""The names of the files that a preparation writes in a dataset's folder."""

import re

_SHARD = r"(train|val|test)-\d{6}"
SHARD_FILES = rf"{_SHARD}-[0-9a-f]{{8}}\.parquet"
STAGED_FILES = rf"staged\.json|{_SHARD}\.(parquet|json)"
WORK_FILES = rf"{SHARD_FILES}|counts\.json|references\.json|ids\.bin|staging/({STAGED_FILES})"


def work_folder(request: str) -> str:
    return f"shards-{request[:12]}"


def is_work_folder(name: str) -> bool:
    return re.fullmatch(r"shards-[0-9a-f]{12}", name) is not None
