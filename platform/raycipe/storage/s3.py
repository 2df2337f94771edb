"""Locations in S3 or a compatible server, configured by the standard AWS settings."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from boto3.exceptions import RetriesExceededError
from botocore.exceptions import BotoCoreError, ClientError

from raycipe.errors import UserError
from raycipe.storage.location import FileInfo, Location, NoConditionalWrites, NotFound, OnBrokenLink
from raycipe.storage.s3_client import Download, client, error_code, explain

_MISSING = {"NoSuchKey", "404", "NotFound"}
_CREATE_ATTEMPTS = 8
_MULTIPART_BYTES = 8 << 20


class S3Location(Location):
    @property
    def _bucket(self) -> str:
        return self.uri.removeprefix("s3://").partition("/")[0]

    @property
    def _key(self) -> str:
        return self.uri.removeprefix("s3://").partition("/")[2]

    @contextmanager
    def _s3(self, action: str) -> Iterator[Any]:
        try:
            yield client()
        except (ClientError, BotoCoreError) as error:
            if isinstance(error, ClientError) and error_code(error) in _MISSING:
                raise NotFound(f"cannot {action} {self}: no such file") from None
            raise UserError(f"cannot {action} {self}: {explain(error, self._bucket)}") from None

    def _head(self) -> FileInfo | None:
        if not self._key:
            return None
        try:
            with self._s3("read") as s3:
                head = s3.head_object(Bucket=self._bucket, Key=self._key)
        except NotFound:
            return None
        return FileInfo(self, head["ContentLength"], head["LastModified"].timestamp())

    def _pages(self, **options: str) -> Iterator[dict[str, Any]]:
        prefix = f"{self._key}/" if self._key else ""
        with self._s3("list") as s3:
            paginator = s3.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self._bucket, Prefix=prefix, **options)

    def is_file(self) -> bool:
        return self._head() is not None

    def children(self) -> list[str]:
        names = set()
        for page in self._pages(Delimiter="/"):
            names |= {entry["Prefix"].split("/")[-2] for entry in page.get("CommonPrefixes", ())}
            names |= {entry["Key"].rpartition("/")[2] for entry in page.get("Contents", ())}
        return sorted(names - {""})

    def files(self, skip: Sequence[Location] = (), on_broken_link: OnBrokenLink | None = None) -> Iterator[FileInfo]:
        if info := self._head():
            yield info
            return
        skipped = tuple(f"{place}/" for place in skip if place.uri.startswith(f"{self}/"))
        yield from (
            each for each in self.contents() if each.location.name and not each.location.uri.startswith(skipped)
        )

    def contents(self) -> Iterator[FileInfo]:
        for page in self._pages():
            for entry in page.get("Contents", ()):
                location = S3Location(f"s3://{self._bucket}/{entry['Key']}")
                yield FileInfo(location, entry["Size"], entry["LastModified"].timestamp())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._s3("read") as s3, io.BufferedReader(Download(s3, self._bucket, self._key), 1 << 16) as file:
            yield file

    def read_part(self, start: int, size: int) -> bytes:
        with self._s3("read") as s3, Download(s3, self._bucket, self._key, range(start, start + size)) as part:
            return part.readall()

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="raycipe-") as folder:
            path = Path(folder) / self.name
            try:
                with self._s3("read") as s3:
                    s3.download_file(self._bucket, self._key, str(path))
            except RetriesExceededError as error:
                raise UserError(f"cannot read {self}: it keeps breaking off ({error.last_exception})") from None
            except OSError as error:
                raise UserError(f"cannot copy {self} to {folder}: {error.strerror}. Make room, or set TMPDIR") from None
            yield path

    def write_bytes(self, data: bytes) -> None:
        if len(data) >= _MULTIPART_BYTES:
            self.write_from(io.BytesIO(data))
            return
        with self._s3("write") as s3:
            s3.put_object(Bucket=self._bucket, Key=self._key, Body=data)

    def write_from(self, file: IO[bytes]) -> None:
        with self._s3("write") as s3:
            s3.upload_fileobj(file, self._bucket, self._key)

    def create(self, data: bytes) -> bool:
        with self._s3("write") as s3:
            for _ in range(_CREATE_ATTEMPTS):
                try:
                    s3.put_object(Bucket=self._bucket, Key=self._key, Body=data, IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if error_code(error) == "PreconditionFailed":
                        # A retried request loses to its own first try if only the answer was lost.
                        return error.response["ResponseMetadata"].get("RetryAttempts", 0) > 0 and (
                            self.read_bytes() == data
                        )
                    if error_code(error) == "NotImplemented":
                        raise NoConditionalWrites(f"cannot write {self}: the server refuses If-None-Match") from None
                    if error_code(error) != "ConditionalRequestConflict":
                        raise
        raise UserError(f"cannot write {self}: other writers keep conflicting; try again")

    def delete(self) -> None:
        self.delete_contents(self.files())

    def delete_contents(self, chosen: Iterable[FileInfo]) -> None:
        keys = ({"Key": S3Location(info.location.uri)._key} for info in chosen)
        with self._s3("delete") as s3:
            while page := list(islice(keys, 1000)):
                answer = s3.delete_objects(Bucket=self._bucket, Delete={"Objects": page, "Quiet": True})
                for failure in answer.get("Errors", ()):
                    raise UserError(f"cannot delete {failure['Key']} in {self}: {failure['Message']}")
