"""Layered, typed configuration: YAML files, dotted overrides and readable errors."""

import difflib
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from raycipe.errors import UserError
from raycipe.storage.location import locate

WAIT_MINUTES = 30
"""How long a job waits for room on the cluster, unless its config says otherwise."""

ModelT = TypeVar("ModelT", bound=BaseModel)

_MAX_BYTES = 2**20
_MAX_DEPTH = 30
_MAX_KEY_DOTS = 10
_MAX_VALUES = 100_000


def read_yaml(uri: str) -> dict[str, Any]:
    file = locate(uri)
    try:
        with file.open() as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UserError(f"{file} is longer than the limit of {_MAX_BYTES:,} bytes for a config")
        _check_extent(data, file)
        values = yaml.safe_load(data)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:  # also from a bad scalar
        raise UserError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(
            f"{file} must hold `key: value` lines, but it is {'empty' if values is None else 'not a mapping'}"
        )
    return values


def _check_extent(data: bytes, file: object) -> None:
    """With every alias written out, since a few can stand for billions of values, or for themselves."""
    too_deep = UserError(f"{file} contains itself, or nests deeper than the limit of {_MAX_DEPTH} levels")
    depth = 0
    for event in yaml.parse(data, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise too_deep
    waiting, count = [(yaml.compose(data, yaml.SafeLoader), 1)], 0
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            inside = (
                [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
            )
            waiting += [(part, depth + 1) for part in inside]
            if depth > _MAX_DEPTH:
                raise too_deep
            if (count := count + len(inside)) > _MAX_VALUES:
                raise UserError(f"{file} holds more than the limit of {_MAX_VALUES:,} values")


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested values, later layers winning. A dotted key stands for a nested one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            if str(dotted).count(".") > _MAX_KEY_DOTS:
                raise UserError(f"{str(dotted)[:60]}... is no setting: a key has at most {_MAX_KEY_DOTS} dots")
            key, _, rest = str(dotted).partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                before = merged.get(key)
                value = merge(before if isinstance(before, dict) else {}, value)
            merged[key] = value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    old, new = flatten(before), flatten(after)
    return [f"{key} was {old.get(key)}, now {new.get(key)}" for key in old | new if old.get(key) != new.get(key)]


def validated(kind: type[ModelT], values: Mapping[str, Any], prefix: str = "") -> ModelT:
    """Raise one error that lists every problem."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = [_explain(kind, problem, prefix) for problem in error.errors()]
        raise UserError("bad settings:\n  " + "\n  ".join(lines)) from None


def _explain(kind: type[BaseModel], problem: Mapping[str, Any], prefix: str) -> str:
    key = (prefix + ".".join(map(str, problem["loc"]))).rstrip(".")
    if problem["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(key, _keys(kind, prefix), n=1, cutoff=0.5)
        return f"{key}: unknown key" + (f"; did you mean {nearest[0]}?" if nearest else "")
    message = problem["msg"].removeprefix("Value error, ")
    given = "" if isinstance(problem["input"], Mapping) else f" (got {problem['input']!r})"
    return f"{key}: {message}{given}" if key else message


def _keys(kind: type[BaseModel], prefix: str) -> list[str]:
    keys = []
    for name, field in kind.model_fields.items():
        keys.append(key := prefix + (field.alias or name))
        for option in typing.get_args(field.annotation) or [field.annotation]:
            if isinstance(option, type) and issubclass(option, BaseModel):
                keys += _keys(option, f"{key}.")
    return keys
