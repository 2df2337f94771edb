"""Results follow a video that was moved, renamed or copied, so that it is described once and listed once."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from raycipe.errors import UserError
from raycipe.inference.archive import Archive
from raycipe.inference.identity import Sighting
from raycipe.inference.output import OutputFolder
from raycipe.inference.results import Identity, VideoResult
from raycipe.runtime.location import locate
from raycipe.runtime.scratch_table import ScratchTable

_CANDIDATES_A_KEY = 4


class Moves:
    """For one thread."""

    def __init__(self, archive: Archive, output: OutputFolder, job: str, dry_run: bool) -> None:
        self._archive, self._output, self._job, self._dry_run = archive, output, job, dry_run
        self._taken: ScratchTable[bool] = ScratchTable()
        self.namesakes = 0
        """New videos whose name a result of another file already has."""

    @cached_property
    def _left(self) -> ScratchTable[str]:
        """The paths of results whose video is not in this archive, by name, by identity and by path."""
        left: ScratchTable[str] = ScratchTable()
        for result in self._output.results():
            if not self._archive.videos.get(result.path):
                known_by = result.identity.video if result.identity else result.path.rpartition("/")[2]
                for key in (result.name, known_by, result.path):
                    left[f"{key}\0{result.path}"] = result.path
        return left

    def follow(self, seen: Sighting, identity: Identity) -> bool:
        """For a video without a result: whether it has one now. One that is out of date is removed."""
        video, has_namesake = seen.video, False
        keys = (video.name, identity.video, video.file.name, video.file.target().uri)
        for path in self._candidates(keys):
            result = self._output.result(path)
            is_current = self._is_current(result, seen, identity)
            is_same = is_current or (result.identity and result.identity.video == identity.video)
            is_linked = path == video.file.target().uri and not result.identity
            # A file that is still there is a second video, unless this is a link to it or its very copy.
            is_twin = is_current and (is_linked or result.name == video.name)
            if not (is_twin or (is_same and not _is_there(path))):
                has_namesake |= result.name == video.name
                continue
            self._taken[path] = True
            if is_current and not self._dry_run:
                now = {"path": video.file.uri, "name": video.name, "fingerprint": seen.fingerprint(self._job)}
                self._output.move(path, result.model_copy(update=now | {"identity": identity}))
            elif not self._dry_run:
                self._output.forget(path)
            return is_current
        self.namesakes += has_namesake
        return False

    def _candidates(self, keys: Iterable[str]) -> Iterator[str]:
        """A few for each key, or an archive of `ID/video.mp4` would compare every video with every result."""
        for key in dict.fromkeys(keys):
            paths = (path for _, path in self._left.starting_with(f"{key}\0") if not self._taken.get(path))
            yield from list(islice(paths, _CANDIDATES_A_KEY))

    def _is_current(self, result: VideoResult, seen: Sighting, identity: Identity) -> bool:
        if result.identity:
            return result.identity == identity
        return result.fingerprint == seen.fingerprint(self._job, result.path, result.name)


def _is_there(path: str) -> bool:
    try:
        return locate(path).is_file()
    except UserError:  # such as a bucket that is gone
        return False
