"""Checking the arguments of a public function against its annotations."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from netbenefit_spark.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")

_WORDS = {
    str: "text",
    float: "a number",
    int: "a whole number",
    bool: "True or False",
    NoneType: "None",
    os.PathLike: "a path",
    Iterable: "a list",
    Sequence: "a list",
    Callable: "a function",
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """A wrong type raises a UsageError that names the argument, and never shows its value.

    An annotation in quotes is not checked: its function does that.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs)
        for name, value in given.arguments.items():
            hint = signature.parameters[name].annotation
            if hint is not inspect.Parameter.empty and not _fits(value, hint):
                raise UsageError(
                    f"{function.__name__}(): {name} is {_described(hint)}, not {_shown(value)}."
                )
            if isinstance(value, Real | Decimal) and not isinstance(value, int | float):
                # numpy's numbers, decimals and fractions. str() gives a float32's own decimal.
                given.arguments[name] = _plain_number(value)
        return function(*given.args, **given.kwargs)

    return call


def _plain_number(value: Any) -> float:
    if isinstance(value, Integral):
        return int(value)
    return float(str(value) if hasattr(value, "dtype") else value)


def _fits(value: Any, hint: Any) -> bool:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, str):
        return True
    if kind in (Union, UnionType):
        return any(_fits(value, option) for option in inner)
    if kind in (float, int):
        accepted = Integral if kind is int else Real | Decimal
        return isinstance(value, accepted) and not isinstance(value, bool)
    if kind is bool:
        return type(value).__name__ in ("bool", "bool_")
    if kind is Mapping:
        return isinstance(value, Mapping) and all(
            _fits(key, inner[0]) and _fits(item, inner[1]) for key, item in value.items()
        )
    if kind in (Iterable, Sequence):
        if not isinstance(value, Iterable) or isinstance(value, bytes | Mapping):
            return False
        if getattr(value, "ndim", 1) != 1:  # a DataFrame, or a matrix
            return False
        # A generator would be used up by a look at its items.
        return not isinstance(value, Collection) or all(_fits(item, inner[0]) for item in value)
    return isinstance(value, kind)


def _described(hint: Any) -> str:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(_described(one) for one in inner if one is not NoneType))
    if kind is Mapping:
        return f"a dict of {_described(inner[1])} for each name"
    return _WORDS.get(kind, f"a {kind.__name__}")


def _shown(value: object) -> str:
    name = type(value).__name__
    if isinstance(value, list | tuple | set | dict) and value:
        items = value.values() if isinstance(value, dict) else value
        name += f" of {' and '.join(sorted({type(item).__name__ for item in items}))}"
    return "None" if value is None else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
