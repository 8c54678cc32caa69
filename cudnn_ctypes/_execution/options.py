"""A call's options, in forms that caches can go by. 2.0 equals 2, and yet is no window."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from cudnn_ctypes._errors import ArgumentTypeError

_SIMPLE_TYPES = frozenset({int, float, bool, str, type(None)})


def normalized(options: Any) -> tuple[Any, tuple[type, ...]]:
    """Return a named tuple with only plain values and tuples of them, and also their types."""
    if not _SIMPLE_TYPES.issuperset(map(type, options)):
        options = options._make(map(_plain, options))
    return options, _types(options)


def are_simple(options: Sequence[Any]) -> bool:
    """Whether they hold only numbers, text and None, in any tuples and lists."""
    return _SIMPLE_TYPES.issuperset(_types(options))


def _types(options: Sequence[Any]) -> tuple[type, ...]:
    found: tuple[type, ...] = ()
    for item in options:
        found += _types(item) if type(item) in (tuple, list) else (type(item),)
    return found


def _plain(option: Any) -> Any:
    if type(option) in _SIMPLE_TYPES:
        return option
    if hasattr(option, "tolist"):  # an array or a scalar of any library
        option = option.tolist()
    if isinstance(option, tuple | list | Iterator):
        return tuple(map(_plain, option))
    if not isinstance(option, Hashable):
        raise ArgumentTypeError(f"options must be numbers, text or sequences, not {option!r}")
    return option
