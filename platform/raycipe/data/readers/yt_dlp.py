"""The names that yt-dlp gives to what it downloads."""

import re

INFO_ENDING = ".info.json"
METADATA_ENDINGS = (INFO_ENDING, ".live_chat.json")


def downloaded_id(stem: str) -> str | None:
    """`abc` for `Leek soup [abc]`."""
    found = re.search(r" \[([\w-]+)\]$", stem)
    return found[1] if found else None
