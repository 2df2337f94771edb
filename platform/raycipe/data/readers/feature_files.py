"""Finding a video's array among feature files. Faults are gathered over all videos, so that one run names them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np

from raycipe.data.readers.annotations import id_spellings
from raycipe.errors import UserError
from raycipe.formats.arrays import ArrayFile, BadArray, array_files, as_rows, open_archive, read_npy
from raycipe.storage.location import Location

_NAMED_FAULTS = 20

_PAIR = ("_resnet", "_bn")
_USUAL_NAMES = ("features", "feature", "feats", "feat")
_LAYOUTS = "<id>_resnet.npy with <id>_bn.npy, <id>.npy, <id>.npz, or an .npz, HDF5, .pt or .pkl file keyed by video id"


class BadFeatures(Exception):
    """What is wrong with one video's features, and where."""


class MissingFeatures(BadFeatures):
    """No file is there for a video."""


@dataclass
class Findings:
    skip_missing: bool
    faults: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    widths: dict[tuple[int, ...], list[str]] = field(default_factory=lambda: defaultdict(list))
    """The places that have each width."""
    per_step: list[str] = field(default_factory=list)
    per_frame: list[str] = field(default_factory=list)
    """Arrays whose layout was told from their row count alone."""

    @property
    def clean(self) -> bool:
        mixed = len(self.widths) > 1 or (self.per_step and self.per_frame)
        return not (self.faults or mixed or (self.missing and not self.skip_missing))

    def raise_faults(self, source: Location, unreadable: Sequence[str]) -> None:
        """`unreadable` archives matter only if a video is missing, as they may have held it."""
        # Skipping every video would hide a wrong folder.
        missing = [] if self.skip_missing and self.widths else self.missing
        suspects = unreadable if self.missing else ()
        faults = list(dict.fromkeys([*suspects, *self.faults, *self._odd_widths(), *self._odd_layouts(), *missing]))
        if not faults:
            return
        lines = [f"the features in {source} have {len(faults):,} {'fault' if len(faults) == 1 else 'faults'}:"]
        lines += [f"  {fault}" for fault in faults[:_NAMED_FAULTS]]
        if len(faults) > _NAMED_FAULTS:
            lines.append(f"  and {len(faults) - _NAMED_FAULTS:,} more")
        if missing and not self.widths and not self.faults:
            lines.append("No video has features: name the files, or an archive's arrays, by video id")
        elif missing:
            lines.append("Add the missing files, or leave their videos out with --skip-missing-features")
        raise UserError("\n".join(lines))

    def _odd_widths(self) -> Iterator[str]:
        """The commonest width is taken for the right one."""
        ranked = sorted(self.widths, key=lambda width: -len(self.widths[width]))
        for width in ranked[1:]:
            usual = f"{self.widths[ranked[0]][0]} has {_written(ranked[0])}"
            for place in self.widths[width]:
                yield f"{place} has width {_written(width)}, but {usual}"

    def _odd_layouts(self) -> Iterator[str]:
        if not (self.per_step and self.per_frame):
            return
        if len(self.per_step) >= len(self.per_frame):
            odd, usual = self.per_frame, "have one row a step"
        else:
            odd, usual = self.per_step, "have more rows than steps"
        for counts in odd:
            yield f"{counts}, but other videos {usual}. Say what a row is with --feature-rows step or frame"


def _written(widths: tuple[int, ...]) -> str:
    return " + ".join(map(str, widths))


@dataclass(frozen=True)
class Features:
    rows: np.ndarray
    place: str
    widths: tuple[int, ...]
    """Of the files that were joined side by side: two for a YouCook2 pair, else one."""

    @property
    def is_pair(self) -> bool:
        return len(self.widths) == len(_PAIR)


class FeatureFiles:
    """Archives keyed by video id stay open on `stack`, so that S3 is not asked again for each video."""

    def __init__(self, source: Location, files: Sequence[Location], stack: ExitStack) -> None:
        arrays = array_files(files)
        if not arrays:
            raise UserError(f"--features {source} has no feature files. It takes {_LAYOUTS}")
        self._stack = stack
        self._named: dict[str, list[Location]] = defaultdict(list)
        for file in arrays:
            for stem in {file.name.rpartition(".")[0], file.relative_to(source).rpartition(".")[0]}:
                self._named[stem].append(file)
        self._unlisted = [file for file in arrays if not _is_npy(file)]
        self._keyed: dict[str, list[tuple[Location, str]]] = defaultdict(list)
        self._open: dict[Location, ArrayFile] = {}
        self.unreadable: list[str] = []
        """Faults of archives that were searched for a video."""

    def read(self, id_: str) -> Features | None:
        names = id_spellings(id_)
        for name in names:
            if any(name + part in self._named for part in _PAIR):
                return self._pair(name)
            if name in self._named:
                return _from_file(self._only(name), names)
        self._list_archives(names)
        for name in names:
            if name in self._keyed:
                return self._from_archive(self._keyed[name])
        return None

    def _only(self, stem: str) -> Location:
        file, *others = self._named[stem]
        if others:
            raise BadFeatures(f"{file} and {others[0]} are for the same video: keep one")
        return file

    def _pair(self, name: str) -> Features:
        for part, other in (_PAIR, _PAIR[::-1]):
            if name + part not in self._named:
                raise MissingFeatures(f"{name}{part}.npy is missing beside {self._only(name + other)}")
        first, second = (_from_file(self._only(name + part), ()) for part in _PAIR)
        if len(first.rows) != len(second.rows):
            raise BadFeatures(f"{first.place} has {len(first.rows)} rows, but {second.place} has {len(second.rows)}")
        rows = np.concatenate([first.rows, second.rows], axis=1)
        return Features(rows, f"{first.place} with {name}{_PAIR[1]}.npy", first.widths + second.widths)

    def _list_archives(self, wanted: Sequence[str]) -> None:
        while self._unlisted:
            file = self._unlisted.pop()
            try:
                with ExitStack() as opened:
                    archive = opened.enter_context(open_archive(file))
                    for name in archive.names:
                        for key in {name, *PurePosixPath(name).parts}:
                            self._keyed[key].append((file, name))
                            if key in wanted and file not in self._open:
                                self._open[file] = archive
                                self._stack.enter_context(opened.pop_all())
            except BadArray as error:
                self.unreadable.append(f"{file} {error}")

    def _from_archive(self, entries: Sequence[tuple[Location, str]]) -> Features:
        usual = [(file, name) for file, name in entries if PurePosixPath(name).name in _USUAL_NAMES]
        (file, name), *others = usual or entries
        place = f"{file}[{name}]"
        if others:
            raise BadFeatures(f"{place} and {others[0][0]}[{others[0][1]}] are for the same video: keep one")
        with _placed(place):
            if file not in self._open:
                self._open[file] = self._stack.enter_context(open_archive(file))
            return _checked(self._open[file].read(name), place)


def _is_npy(file: Location) -> bool:
    return file.name.lower().endswith(".npy")


def _from_file(file: Location, ids: Sequence[str]) -> Features:
    with _placed(str(file)):
        if _is_npy(file):
            return _checked(read_npy(file), str(file))
        with open_archive(file) as archive:
            names = [name for name in archive.names if name in (*_USUAL_NAMES, *ids)] or list(archive.names)
            if len(names) != 1:
                raise BadArray(f"holds the arrays {names}: save one, or call the right one `features`")
            return _checked(archive.read(names[0]), str(file))


def _checked(array: np.ndarray, place: str) -> Features:
    rows = as_rows(array)
    return Features(rows, place, (rows.shape[1],))


@contextmanager
def _placed(place: str) -> Iterator[None]:
    try:
        yield
    except BadArray as error:
        raise BadFeatures(f"{place} {error}") from None
