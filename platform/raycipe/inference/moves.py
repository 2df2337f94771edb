"""Results follow a video that was moved, renamed or copied, so that it is described once and listed once."""

from functools import cached_property

from raycipe.errors import UserError
from raycipe.inference.archive import Archive
from raycipe.inference.identity import Sighting
from raycipe.inference.output import OutputFolder
from raycipe.inference.results import Identity, VideoResult
from raycipe.runtime.location import locate
from raycipe.runtime.scratch_table import ScratchTable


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
        for path in dict.fromkeys(path for key in keys for _, path in self._left.starting_with(f"{key}\0")):
            if self._taken.get(path):
                continue
            result = self._output.result(path)
            is_current = self._is_current(result, seen, identity)
            is_same = is_current or (result.identity and result.identity.video == identity.video)
            is_linked = path == video.file.target().uri and not result.identity
            # Under another name, a file that is still there is a second video.
            if not (is_linked or (is_same and (result.name == video.name or not _is_there(path)))):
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

    def _is_current(self, result: VideoResult, seen: Sighting, identity: Identity) -> bool:
        if result.identity:
            return result.identity == identity
        return result.fingerprint == seen.fingerprint(self._job, result.path, result.name)


def _is_there(path: str) -> bool:
    try:
        return locate(path).is_file()
    except UserError:  # such as a bucket that is gone
        return False
