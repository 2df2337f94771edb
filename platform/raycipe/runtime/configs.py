"""Layered, typed configuration: YAML files, dotted overrides and readable errors."""

import difflib
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from raycipe.errors import UserError
from raycipe.runtime.location import locate

ModelT = TypeVar("ModelT", bound=BaseModel)


def read_yaml(uri: str) -> dict[str, Any]:
    file = locate(uri)
    try:
        values = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(
            f"{file} must hold `key: value` lines, but it is {'empty' if values is None else 'not a mapping'}"
        )
    return values


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested values, later layers winning. A dotted key stands for a nested one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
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
