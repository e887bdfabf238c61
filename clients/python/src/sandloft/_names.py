"""The API's JSON is in camelCase, and Python's names are not."""

import dataclasses
import functools
import keyword
import re
import types
import typing
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from ._routes import MAPS

T = TypeVar("T")


@functools.lru_cache(1024)
def snake(name: str) -> str:
    plain = re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", name)
    return f"{plain}_" if keyword.iskeyword(plain) else plain


def camel(name: str) -> str:
    return re.sub("_(.?)", lambda found: found[1].upper(), name)


def encode(value: Any, *, is_map: bool = False) -> Any:
    """As JSON. A map's keys are the user's own, and stay as they are, and so does a None in it."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        if is_map:
            return {key: encode(item) for key, item in value.items()}
        return {camel(key): encode(item, is_map=key in MAPS) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value


@functools.cache
def fields_of(model: type) -> dict[str, Any]:
    return typing.get_type_hints(model)


def fits(kind: Any, value: Any) -> bool:
    """Whether a member of a union is the one to read a value as."""
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        tags = [(name, hint) for name, hint in fields_of(kind).items() if typing.get_origin(hint) is Literal]
        return all(value.get(name) in typing.get_args(hint) for name, hint in tags)
    return isinstance(value, str if kind is datetime else {list: list, dict: dict}.get(typing.get_origin(kind), ()))


def convert(kind: Any, value: Any) -> Any:
    """What a later server has added is left out, or else stays plain JSON."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin in (typing.Union, types.UnionType):
        return next((convert(member, value) for member in arguments if fits(member, value)), value)
    if origin is list:
        return [convert(arguments[0], item) for item in value]
    if origin is dict:
        return {key: convert(arguments[1], item) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        given = {snake(key): item for key, item in value.items()}
        return kind(**{name: convert(hint, given.get(name)) for name, hint in fields_of(kind).items()})
    return datetime.fromisoformat(value) if kind is datetime else value


def decode(model: type[T], value: Any) -> T:
    return typing.cast(T, convert(model, value))
