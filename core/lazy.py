"""A sequence whose items are made when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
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
