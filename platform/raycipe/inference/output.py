"""The output folder. Each video has a file of its own, which is replaced whole, so none is ever there twice."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, TypeVar
from unicodedata import normalize

import numpy as np

from raycipe.errors import Damaged, UserError
from raycipe.formats.results import Failure, OutputRecord, VideoResult
from raycipe.inference.cache import About, DamagedCache, pack, unpack
from raycipe.storage.configs import differences
from raycipe.storage.documents import passing_over_damage
from raycipe.storage.location import Location, NotFound, Place, locate
from raycipe.storage.store import OwnFiles
from raycipe.utils.threads import map_in_threads

JOB = "infer.json"
_KEY = r"[\w-]+-[0-9a-f]{16}"
_FOLDERS = {
    "results": rf"{_KEY}\.jsonl",
    "failures": rf"{_KEY}\.json",
    "thumbnails": rf"{_KEY}/\d+\.jpg",
    "exports": rf"results\.parquet|youcook2\.json|vtt/{_KEY}\.vtt|md/{_KEY}\.md|jsonld/{_KEY}\.jsonld",
    "vectors": rf"{_KEY}\.npz",
}
"""With the paths of the files that `infer` writes in each."""

LineT = TypeVar("LineT", VideoResult, Failure)


def file_key(path: str) -> str:
    """A file name that is safe everywhere, shows the video's, and is shared with no other path."""
    stem = normalize("NFKD", path.rpartition("/")[2].rpartition(".")[0])
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", stem))[:60] or "video"
    return f"{readable}-{hashlib.sha256(path.encode(errors='surrogatepass')).hexdigest()[:16]}"


@dataclass(frozen=True)
class OutputFolder:
    root: Location

    @classmethod
    def find(cls, place: Place) -> Self | None:
        """None unless `infer` has written there."""
        root = locate(place)
        return cls(root) if (root / JOB).is_file() else None

    def job(self) -> OutputRecord:
        return OutputRecord.read(self.root / JOB)

    def results(self) -> Iterator[VideoResult]:
        """In order of file name, a few in memory at a time."""
        return self._read_all(VideoResult, "results")

    def failures(self) -> Iterator[Failure]:
        """Those of the latest job, which tried every earlier one again."""
        return self._read_all(Failure, "failures")

    def thumbnails(self, result: VideoResult) -> dict[int, Location]:
        """JPEGs by step index. Only the first videos have any, and only for their first steps."""
        return self._thumbnails(result.path)

    def vectors(self, path: str) -> np.ndarray | None:
        """A row for what each step of that video shows. None where pictures could not be compared with words."""
        try:
            return unpack(self._vector_file(path))[1]["rows"]
        except (NotFound, DamagedCache):
            return None

    def _thumbnails(self, path: str) -> dict[int, Location]:
        folder = self.root / "thumbnails" / file_key(path)
        return {int(name[:-4]): folder / name for name in folder.children() if re.fullmatch(r"\d+\.jpg", name)}

    def _read_all(self, kind: type[LineT], folder: str) -> Iterator[LineT]:
        def read(file: Location) -> LineT | None:
            with suppress(NotFound), passing_over_damage():
                return kind.read(file)
            return None

        return (each for each in map_in_threads(read, self._files(folder)) if each)

    def _files(self, folder: str) -> Iterator[Location]:
        files = (info.location for info in (self.root / folder).files())
        return (file for file in files if re.fullmatch(_FOLDERS[folder], file.relative_to(self.root / folder)))

    def as_recorded(self, job: OutputRecord) -> OutputRecord:
        """With its models under the names that they have here, if they are the same ones by checksum."""
        models = self.job().models if (self.root / JOB).is_file() else []
        are_same = [model.sha256 for model in models] == [model.sha256 for model in job.models]
        return job.model_copy(update={"models": models} if are_same else {})

    def conflicts(self, job: OutputRecord) -> list[str]:
        """How `job` differs from what made the results here."""
        if self.root.is_file():
            raise UserError(f"--out {self.root} is a file. Give a folder")
        if not (self.root / JOB).is_file():
            for name in (*_FOLDERS, "attempts"):
                if (self.root / name).exists():
                    raise UserError(f"{self.root / name} was not written by `raycipe infer`. Give another --out")
            return []
        return differences(_comparable(self.job()), _comparable(job))

    def has_results(self) -> bool:
        return next(self._files("results"), None) is not None

    def begin(self, job: OutputRecord, *, afresh: bool) -> None:
        for folder in _FOLDERS if afresh else ["failures"]:
            OwnFiles(self.root / folder, _FOLDERS[folder]).delete()
        job.write(self.root / JOB)

    def result(self, path: str) -> VideoResult:
        return VideoResult.read(self._result_file(path))

    def fingerprint(self, path: str) -> str | None:
        """The fingerprint of the video's result: None if there is no result, and empty if it is damaged."""
        try:
            return self.result(path).fingerprint
        except NotFound:
            return None
        except Damaged:
            return ""

    def save(self, result: VideoResult, thumbnails: Mapping[int, bytes], vectors: np.ndarray | None = None) -> None:
        if vectors is not None:
            self._vector_file(result.path).write_bytes(pack(About(), {"rows": vectors.astype(np.float16)}))
        for index, jpeg in thumbnails.items():
            (self.root / f"thumbnails/{file_key(result.path)}/{index:04}.jpg").write_bytes(jpeg)
        result.write(self._result_file(result.path))

    def save_failure(self, failure: Failure) -> None:
        failure.write(self.root / f"failures/{file_key(failure.path)}.json")

    def export_file(self, path: str, suffix: str) -> Location:
        return self.root / f"exports/{suffix}/{file_key(path)}.{suffix}"

    def forget(self, path: str) -> None:
        """Remove all that describes an earlier state of this video, its result last."""
        OwnFiles(self.root / "thumbnails" / file_key(path), r"\d+\.jpg").delete()
        for suffix in ("vtt", "md", "jsonld"):
            self.export_file(path, suffix).delete()
        self._vector_file(path).delete()
        self._result_file(path).delete()

    def move(self, path: str, result: VideoResult) -> None:
        """Put `result` in place of the one at `path`. An interruption leaves one of them or neither, never both."""
        thumbnails = {index: file.read_bytes() for index, file in self._thumbnails(path).items()}
        vectors = self.vectors(path)
        self.forget(path)
        self.save(result, thumbnails, vectors)

    def _vector_file(self, path: str) -> Location:
        return self.root / f"vectors/{file_key(path)}.npz"

    def _result_file(self, path: str) -> Location:
        return self.root / f"results/{file_key(path)}.jsonl"


def _comparable(job: OutputRecord) -> dict[str, object]:
    return {"model": " and ".join(f"{model.ref} ({model.sha256[:8]})" for model in job.models), **job.settings}
