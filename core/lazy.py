"""Sequences and package exports whose items are made when they are asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class LazySequence(Sequence[T]):
    """Lets a dataset that is larger than memory stand where a list would."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._length, self._make = length, make

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return map(self._make, range(self._length))

    def __getitem__(self, key: Any) -> Any:
        chosen = range(self._length)[key]
        if isinstance(chosen, range):
            return LazySequence(len(chosen), lambda i: self._make(chosen[i]))
        return self._make(chosen)


def lazy_exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's ``__getattr__`` that imports each name's module when the name is first used.

    ``homes`` gives those modules, relative to the package.
    """

    def resolve(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return resolve
