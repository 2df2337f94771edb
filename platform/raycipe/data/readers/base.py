"""What every reader gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from raycipe.data.manifest import OtherReferences, Tally
from raycipe_models.records import Procedure


@dataclass(frozen=True)
class Unusable:
    """A record that is left out. `reason` is a fixed snake_case word; `where` lets the user find the record."""

    reason: str
    where: str


@dataclass(frozen=True)
class Adjusted:
    """A change to a record that is kept, such as a clipped segment or a skipped step."""

    reason: str
    where: str


class Media(BaseModel):
    """Files that the encoding actors will open for one record."""

    pictures: dict[int, list[str]] = {}
    """By the step's position."""
    video: str | None = None
    transcribe: bool = False


@dataclass
class Filmed(Procedure):
    media: Media = field(default_factory=Media)


def with_media(procedure: Procedure, media: Media) -> Filmed:
    """A copy with this media, in place of any that it had."""
    fields: dict[str, Any] = vars(procedure) | {"media": media}
    return Filmed(**fields)


Reading = Iterator[Procedure | Unusable | Adjusted]


@dataclass
class Source:
    """Opened sources. `records` is lazy, and gives the same records in the same order every time."""

    records: Reading
    verbs: list[str] = field(default_factory=list)
    """The action vocabulary that came with the data."""
    joins_names: bool = False
    """Whether this format's convention is to join ingredient names in the text (`olive_oil`)."""
    named_splits: Tally = field(default_factory=Tally)
    """The files whose name or folder gave a split. It fills as `records` are read."""
    other_references: OtherReferences = field(default_factory=OtherReferences)
    """Further annotators' steps. This also fills as `records` are read."""
