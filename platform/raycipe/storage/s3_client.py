"""The connection to S3: which failures are tried again, and what the user is told of the others."""

import io
import math
import os
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import Credentials, EnvProvider, RefreshableCredentials
from botocore.session import Session

from raycipe.storage import retry
from raycipe.storage.aws import aws_environment, lent_keys

_PASSING_STATUSES = {429, 500, 502, 503, 504}
_BROKEN_CONNECTION = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_FULL = {"507", "InsufficientStorage", "QuotaExceeded", "XMinioStorageFull"}
_REFUSED = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "AccessDenied", "403"}
_CONNECTIONS = 32
_UNDER_WAY_SECONDS = 30
"""For so long after a change of keys, a refusal may be of a request that was signed with the old ones."""


def client() -> Any:
    return _client(frozenset((aws_environment() | lent_keys()).items()), os.getpid())


@cache
def _client(environment: frozenset[tuple[str, str]], process: int) -> Any:
    """The arguments are the cache key: a client must not outlive its settings or cross a fork."""
    session, keys = Session(), _Keys()
    session.register_component("credential_provider", keys)
    retries = {"mode": "standard", "total_max_attempts": 1}
    config = Config(retries=retries, connect_timeout=5, max_pool_connections=_CONNECTIONS)
    s3 = boto3.session.Session(botocore_session=session).client("s3", config=config)
    s3.meta.events.register("needs-retry.s3", _Retries().pause)
    s3.meta.events.register("needs-retry.s3", keys.pause)
    return s3


class _Keys(Credentials):
    """The first credentials in AWS's usual order that have not expired, after any that the driver has lent.

    botocore asks for a machine's role once, for a second, and keeps temporary keys for ever.
    """

    def __init__(self) -> None:
        super().__init__("", "")
        self.expired: set[str] = set()
        self.current, self.replaced_at = self._find(), -math.inf

    def load_credentials(self) -> Credentials:
        return self

    def get_frozen_credentials(self) -> Any:
        return self.current.get_frozen_credentials()

    def pause(self, response: Any, **_: Any) -> float | None:
        """Send a request again if its keys have expired and there are others. An answer to HEAD has only a status."""
        if response is None or response[1].get("Error", {}).get("Code") not in ("ExpiredToken", "400"):
            return None
        if time.monotonic() - self.replaced_at < _UNDER_WAY_SECONDS:
            return 1
        if isinstance(self.current, RefreshableCredentials) or not self.current.token:
            return None
        self.expired.add(self.current.access_key)
        try:
            self.current, self.replaced_at = self._find(), time.monotonic()
        except exceptions.NoCredentialsError:
            return None
        return 0

    def _find(self) -> Any:
        waiting = retry.Backoff()
        while True:
            try:
                for keys in filter(None, self._candidates()):
                    if keys.get_frozen_credentials().access_key not in self.expired:
                        return keys
                raise exceptions.NoCredentialsError
            except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError, *_BROKEN_CONNECTION):
                if (pause := waiting.pause(retry.ERROR_SECONDS, "No valid AWS credentials are found")) is None:
                    raise
                time.sleep(pause)

    def _candidates(self) -> Iterator[Any]:
        yield EnvProvider(lent_keys()).load()
        yield from (provider.load() for provider in Session().get_component("credential_provider").providers)


class _Retries:
    """Retries for a length of time, where botocore would count tries. As its hook, this covers multipart uploads."""

    has_answered = False

    def pause(self, request_dict: dict[str, Any], response: Any, caught_exception: Any, **_: Any) -> float | None:
        # Two clocks, since a server that is back from an outage may answer with errors while it starts.
        away, failing = request_dict["context"].setdefault("raycipe", (retry.Backoff(), retry.Backoff()))
        if isinstance(caught_exception, _BROKEN_CONNECTION):
            seconds = retry.OUTAGE_SECONDS if self.has_answered else retry.ERROR_SECONDS
            return away.pause(seconds, "S3 does not answer")
        if response is None:
            return None
        self.has_answered = True
        status, code = response[0].status_code, response[1].get("Error", {}).get("Code")
        if status in _PASSING_STATUSES or code in ("RequestTimeout", "InternalError"):
            return failing.pause(retry.ERROR_SECONDS, f"S3 answers {code or status}")
        return None


def error_code(error: exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def explain(error: exceptions.ClientError | exceptions.BotoCoreError, bucket: str) -> str:
    """The cause and the fix."""
    if isinstance(error, _BROKEN_CONNECTION):
        return f"S3 does not answer ({error}). Check the server, the network and AWS_ENDPOINT_URL"
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return "there are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or a role"
    if isinstance(error, exceptions.BotoCoreError):
        return f"{error}. Check the AWS settings"
    code = error_code(error)
    said = f"{code}: {error.response.get('Error', {}).get('Message')}"
    if code == "NoSuchBucket":
        return f"bucket {bucket!r} does not exist"
    if code in _REFUSED:
        return f"S3 refuses the AWS credentials ({said}). Check that they are right, current, and allowed in {bucket!r}"
    if code in _FULL:
        return f"the S3 server's disk is full ({said}). Make room, as `raycipe clean` does, and run the job again"
    if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in _PASSING_STATUSES:
        return f"the S3 server keeps failing ({said}). Its disk may be full; its log will tell"
    return f"S3 answers {said}"


class Download(io.RawIOBase):
    """An object's bytes, or a part of them. Where the connection breaks, it asks for the rest of the same version."""

    body: Any = None

    def __init__(self, s3: Any, bucket: str, key: str, part: range | None = None) -> None:
        answer = s3.get_object(Bucket=bucket, Key=key, **({"Range": f"bytes={part[0]}-{part[-1]}"} if part else {}))
        self.first = part[0] if part else 0
        self.s3, self.request = s3, {"Bucket": bucket, "Key": key, "IfMatch": answer["ETag"]}
        self.body, self.size, self.position = answer["Body"], answer["ContentLength"], 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read(8 << 20), b""))

    def _read(self, most: int) -> bytes:
        waiting = retry.Backoff()
        while most and self.position < self.size:
            try:
                data = self.body.read(most)
            except _BROKEN_CONNECTION:
                if (pause := waiting.pause(retry.OUTAGE_SECONDS, "A download from S3 keeps breaking off")) is None:
                    raise
                time.sleep(pause)
                self.body.close()
                self.body = self.s3.get_object(
                    Range=f"bytes={self.first + self.position}-{self.first + self.size - 1}", **self.request
                )["Body"]
            else:
                self.position += len(data)
                return data
        return b""

    def close(self) -> None:
        if self.body is not None:
            self.body.close()
        super().close()
