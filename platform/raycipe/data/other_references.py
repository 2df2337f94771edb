"""Further annotators' steps for a dataset's videos. They are for scoring, so they lie beside the shards."""

from pydantic import BaseModel

from raycipe.data.manifest import REPAIR
from raycipe.runtime.documents import Document


class StepSet(BaseModel):
    """One annotator's steps for one video."""

    sentences: list[str]
    times: list[tuple[float, float]]


class OtherReferences(Document):
    IF_CHANGED = "refuse"
    REMEDY = REPAIR

    videos: dict[str, list[StepSet]] = {}
