"""The few operations that a head's mathematics is written against. Each backend has them for its own arrays.

Beyond these, a head uses only what NumPy and torch spell alike: arithmetic, indexing, `reshape` and `swapaxes`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch
    from torch import Tensor

Array = NDArray[Any]
"""A NumPy array, in the CPU's memory."""
Rows = Any
"""An array of the backend's own type, on its device."""
Replay = Callable[..., tuple[Rows, ...]]
"""`replay(function, *inputs)` is `function(*inputs)`, with the host's arrays among them moved to the device.

It may be a recording, so the function must depend only on its inputs and on arrays that stay where they
are, and running it twice must do no harm. An input that is no array picks a recording of its own.
"""
Kept = TypeVar("Kept")

EPSILON = 1e-6


class Ops(ABC):
    # Weights, laid out once.

    @abstractmethod
    def constant(self, tensor: Tensor) -> Rows: ...

    @abstractmethod
    def matrix(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Any:
        """For `linear`: [outputs, inputs], or a stack of those. With `dtype`, the product need be no more precise."""

    @abstractmethod
    def lookup(self, table: Tensor) -> Callable[[Rows], Rows]:
        """A function from token ids to their rows of the table."""

    # Arithmetic, in float32 and along the last axis.

    @abstractmethod
    def zeros(self, *shape: int) -> Rows: ...

    @abstractmethod
    def join(self, parts: Sequence[Rows], axis: int = -1) -> Rows: ...

    @abstractmethod
    def linear(self, x: Rows, matrix: Any) -> Rows:
        """x @ matrix.T. A stack of n matrices takes [1 or n, rows, inputs]."""

    @abstractmethod
    def rms_norm(self, x: Rows, epsilon: float = EPSILON) -> Rows:
        """An RMS norm with no gain."""

    @abstractmethod
    def silu_gate(self, x: Rows) -> Rows:
        """silu(first half) * second half."""

    @abstractmethod
    def softmax(self, x: Rows) -> Rows:
        """The softmax of each row. It may overwrite x."""

    @abstractmethod
    def exp(self, x: Rows, limit: float) -> Rows:
        """e ** min(x, limit)."""

    @abstractmethod
    def top(self, x: Rows, count: int) -> Rows:
        """[2, rows, count]: the columns of each row's largest, in order, and their values, for a single transfer."""

    @abstractmethod
    def rotate(self, x: Rows, num_heads: int, positions: Rows, cos: Rows, sin: Rows) -> Rows:
        """Rotary positions for the first heads of [..., positions, heads * size]. May overwrite x."""

    @abstractmethod
    def attend(self, queries: Rows, keys: Rows, values: Rows, bias: Rows, kinds: Rows) -> Rows:
        """[rows, heads * size] over the first slots of [heads, capacity, size].

        `kinds` is [rows, slots]. A slot's score gains bias[head, kind], which is also how one is hidden.
        """

    @abstractmethod
    def attend_grouped(self, queries: Rows, keys: Rows, values: Rows, attention_mask: Rows) -> Rows:
        """Like `attend`, where neighbouring query heads share a key head, and the mask is [rows, slots] booleans."""

    @abstractmethod
    def fetch(self, x: Rows) -> Array:
        """Copy x to the CPU's memory, once the device has computed it."""

    # Fixed shapes, for a backend that records its work. For any other these change nothing.

    def replay(self) -> Replay:
        return lambda function, *inputs: function(*inputs)

    def padded(self, x: Rows) -> Rows:
        """x, with its last row repeated up to one of a few sizes. The extra rows only do that row's work again."""
        return x

    def room_for(self, capacity: int) -> int:
        """How many slots to allocate."""
        return capacity

    def span(self, length: int, num_slots: int) -> int:
        """How many of those slots attention looks at, when `length` are filled."""
        return length

    def borrow(self, owner: object, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` returns, for as long as `owner` lives. It may have been used before, under the same key."""
        return make()

    def release(self) -> None:  # noqa: B027
        """Free whatever is kept only for speed."""


def unpack_top(top: Array) -> tuple[Array, Array]:
    """What `Ops.top` gave, once on the host: whole columns, and their values."""
    return top[0].astype(int), top[1]
