"""How deeply JSON nests, found before a parser spends memory and time on it."""

import numpy as np

from raycipe.data.limits import MAX_NESTING
from raycipe.errors import UserError

_OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_CHUNK = 2**20


class Nesting:
    """Takes a text piece by piece, cut anywhere."""

    def __init__(self, where: object) -> None:
        self._where = where
        self._depth = self._quotes = 0
        self._escape = b""

    def add(self, data: bytes) -> None:
        data = (self._escape + data).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" * data.endswith(b"\\")
        marks = np.frombuffer(data.translate(None, _OTHER_BYTES), np.uint8)
        if not len(marks):
            return
        quotes = self._quotes + np.cumsum(marks == ord('"'))
        depths = self._depth + np.cumsum(_STEP[marks] * (quotes % 2 == 0))
        if depths.max() > MAX_NESTING:
            raise UserError(
                f"{self._where} cannot be read as JSON: it nests deeper than the limit of {MAX_NESTING} levels"
            )
        self._depth, self._quotes = int(depths[-1]), int(quotes[-1]) % 2


def check_nesting(text: str, where: object) -> None:
    if text.count("[") + text.count("{") > MAX_NESTING:
        nesting = Nesting(where)
        for start in range(0, len(text), _CHUNK):
            nesting.add(text[start : start + _CHUNK].encode(errors="surrogatepass"))
