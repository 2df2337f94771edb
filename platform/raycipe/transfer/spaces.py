"""Which streams lie in one space."""

from raycipe_models.corpus import StreamInfo


def same_space(one: StreamInfo, other: StreamInfo) -> bool:
    """Made by the same encoder, or declared aligned by the user."""
    is_known = one.encoder is not None or one.space is not None
    return is_known and (one.width, one.encoder, one.space) == (other.width, other.encoder, other.space)


def interchangeable(trained: StreamInfo, offered: StreamInfo) -> bool:
    """Features from files that carry no label get the benefit of the doubt."""
    labels_differ = None not in (trained.space, offered.space) and trained.space != offered.space
    return (trained.width, trained.encoder) == (offered.width, offered.encoder) and not labels_differ


def describe(stream: StreamInfo) -> str:
    files = f"files in the space {stream.space!r}" if stream.space else "files"
    return f"{stream.width} wide, from " + (
        f"{stream.encoder.name} at {stream.encoder.revision}" if stream.encoder else files
    )
