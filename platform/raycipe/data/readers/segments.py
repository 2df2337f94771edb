"""A step's time span, held to the length of its video."""

from math import inf

from raycipe_models.records import Step


def span(step: Step) -> tuple[float, float]:
    """Start and end. A step without times has an empty span."""
    return step.start or 0.0, step.end or 0.0


def has_footage(step: Step) -> bool:
    start, end = span(step)
    return start < end


def fit_segment(step: Step, duration: float | None) -> str | None:
    """Clip the step to the video, and take its features away if no footage is left. Gives what was wrong."""
    start, end = span(step)
    last = duration or inf
    if start >= end:
        reason = "empty_segment" if start == end else "reversed_segment"
    elif start < 0 or end > last:
        step.start, step.end = min(max(start, 0.0), last), min(max(end, 0.0), last)
        reason = "segment_clipped" if has_footage(step) else "segment_outside_video"
    else:
        return None
    if not has_footage(step):
        step.streams = {}
    return reason
