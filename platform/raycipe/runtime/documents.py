"""JSON documents in the store. Each carries the version of its format."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError

from raycipe.errors import UserError
from raycipe.runtime.location import Location


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(value: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def check_format(version: int, known: int, source: object) -> None:
    if version > known:
        raise UserError(f"{source} has format version {version}, and this Raycipe reads up to {known}: upgrade Raycipe")


class Document(BaseModel):
    FORMAT: ClassVar[int] = 1

    def to_bytes(self) -> bytes:
        return json.dumps({"format_version": self.FORMAT, **self.model_dump(mode="json")}, indent=1).encode()

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> Self:
        try:
            fields = json.loads(data)
            check_format(int(fields.pop("format_version")), cls.FORMAT, source)
            return cls.model_validate(fields)
        except (ValidationError, ValueError, KeyError, AttributeError, TypeError) as error:
            raise UserError(f"{source} is damaged or not Raycipe's: {error}") from None

    @classmethod
    def read(cls, location: Location) -> Self:
        return cls.from_bytes(location.read_bytes(), location)

    def write(self, location: Location) -> None:
        location.write_bytes(self.to_bytes())

    def create(self, location: Location) -> bool:
        return location.create(self.to_bytes())
