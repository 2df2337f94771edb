"""Locations in S3 or a compatible server, configured by the standard AWS settings."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from raycipe.errors import UserError
from raycipe.runtime.location import FileInfo, Location, NotFound

_MISSING = {"NoSuchKey", "404", "NotFound"}
_CREATE_ATTEMPTS = 8


def aws_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_")}


@cache
def _client(environment: frozenset[tuple[str, str]], process: int) -> Any:
    """The arguments are the cache key: a client must not outlive its settings or cross a fork."""
    config = Config(retries={"mode": "standard", "max_attempts": 6}, connect_timeout=5)
    return boto3.session.Session().client("s3", config=config)


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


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
            yield _client(frozenset(aws_environment().items()), os.getpid())
        except ClientError as error:
            if _code(error) in _MISSING:
                raise NotFound(f"cannot {action} {self}: no such file") from None
            if _code(error) == "NoSuchBucket":
                raise UserError(f"cannot {action} {self}: bucket {self._bucket!r} does not exist") from None
            raise UserError(f"cannot {action} {self}: {error}. Check the AWS credentials") from None
        except BotoCoreError as error:
            raise UserError(f"cannot {action} {self}: {error}. Check the AWS settings") from None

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

    def files(self) -> Iterator[FileInfo]:
        if info := self._head():
            yield info
            return
        for page in self._pages():
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):
                    location = S3Location(f"s3://{self._bucket}/{entry['Key']}")
                    yield FileInfo(location, entry["Size"], entry["LastModified"].timestamp())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with (
            self._s3("read") as s3,
            closing(s3.get_object(Bucket=self._bucket, Key=self._key)["Body"]) as body,
        ):
            yield body

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="raycipe-") as folder:
            path = Path(folder) / self.name
            with self._s3("read") as s3:
                s3.download_file(self._bucket, self._key, str(path))
            yield path

    def write_bytes(self, data: bytes) -> None:
        with self._s3("write") as s3:
            s3.upload_fileobj(io.BytesIO(data), self._bucket, self._key)

    def create(self, data: bytes) -> bool:
        with self._s3("write") as s3:
            for _ in range(_CREATE_ATTEMPTS):
                try:
                    s3.put_object(Bucket=self._bucket, Key=self._key, Body=data, IfNoneMatch="*")
                    return True
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        # A retried request loses to its own first try if only the answer was lost.
                        return error.response["ResponseMetadata"].get("RetryAttempts", 0) > 0 and (
                            self.read_bytes() == data
                        )
                    if _code(error) != "ConditionalRequestConflict":
                        raise
        raise UserError(f"cannot write {self}: other writers keep conflicting; try again")

    def delete(self) -> None:
        keys = ({"Key": S3Location(info.location.uri)._key} for info in self.files())
        with self._s3("delete") as s3:
            while page := list(islice(keys, 1000)):
                answer = s3.delete_objects(Bucket=self._bucket, Delete={"Objects": page, "Quiet": True})
                for failure in answer.get("Errors", ()):
                    raise UserError(f"cannot delete {failure['Key']} in {self}: {failure['Message']}")
