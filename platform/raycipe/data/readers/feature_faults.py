"""Faults in feature files, gathered over all videos so that one run names them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from raycipe.errors import UserError
from raycipe.runtime.location import Location

_NAMED_FAULTS = 20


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
