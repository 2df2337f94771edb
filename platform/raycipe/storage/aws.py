"""The driver's AWS settings, on their way to its workers.

They travel as an argument of the work itself. A runtime environment would be simpler, but Ray logs and keeps those.
"""

import os
from dataclasses import dataclass, field
from typing import Self

# These name something on the driver's own machine. A node with a role or a certificate bundle has its own.
_OWN_TO_A_NODE = (
    *("AWS_CA_BUNDLE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_DATA_PATH"),
    *("AWS_CONTAINER_", "AWS_WEB_IDENTITY_", "AWS_ROLE_"),
)
_PROFILE_NAMES = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_PLACES = {"AWS_DEFAULT_REGION": "region", "AWS_ENDPOINT_URL": "endpoint_url"}
_lent_keys: dict[str, str] = {}


def lent_keys() -> dict[str, str]:
    """In a worker, the driver's temporary keys."""
    return _lent_keys


def aws_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("AWS_")}


@dataclass(frozen=True)
class AwsSettings:
    variables: dict[str, str] = field(repr=False)
    temporary_keys: dict[str, str] = field(repr=False, default_factory=dict)
    """Kept out of the variables, so that once they have expired, the node's own credentials are found."""

    @classmethod
    def of_this_process(cls) -> Self:
        """The `AWS_` variables, and the keys, region and endpoint of the profile in `~/.aws`. Asks no server."""
        variables = {name: value for name, value in aws_environment().items() if not name.startswith(_OWN_TO_A_NODE)}
        profile = _profile()
        in_files = dict(_PLACES)
        if _KEYS[0] not in variables and not _lent_keys and "role_arn" not in profile:
            in_files |= {name: name.lower() for name in _KEYS}
        variables = {name: profile[key] for name, key in in_files.items() if key in profile} | variables
        if _KEYS[0] in variables:  # then the workers need no such profile
            variables = {name: value for name, value in variables.items() if name not in _PROFILE_NAMES}
        if not variables.get(_KEYS[2]):
            return cls(variables, dict(_lent_keys))
        temporary = {name: variables.pop(name) for name in _KEYS if name in variables}
        return cls(variables, temporary)

    def apply(self) -> None:
        """For a worker process, which serves one job only."""
        _lent_keys.update(self.temporary_keys)
        if _KEYS[0] in self.variables:
            os.environ.pop(_KEYS[2], None)
        os.environ.update(self.variables)


def _profile() -> dict[str, str]:
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return Session().get_scoped_config()
    except BotoCoreError:  # a job that uses S3 is told by its first request; others must not mind
        return {}
