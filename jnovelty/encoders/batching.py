"""Pack sequences of any length into a few fixed shapes, since each shape is compiled once."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from jnovelty.encoders.bert import Layout
from jnovelty.text.reader import Sequences

# Tokens in a batch on a CPU: enough for the matrix products to run at full speed, and few enough
# to stay in a core's cache.
CPU_TOKENS = 512
# Tokens in a batch on an accelerator.
ACCELERATOR_TOKENS = 16_384
# The fewest tokens in a row of a packed batch.
PACKED_WIDTH = 64
# The tokens of an empty text: one special token at each end.
_SHORTEST_SEQUENCE = 2


class Plan(NamedTuple):
    """A batch to build: the sequences in each row, by index, and the tokens a row holds."""

    rows: list[list[int]]
    width: int

    @property
    def members(self) -> list[int]:
        """Return the indices of all the batch's sequences, row by row."""
        return [index for row in self.rows for index in row]


class _Unpacked:
    """The sequences that have no row yet, grouped by length."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self._indices_by_length: dict[int, list[int]] = defaultdict(list)
        for index, length in enumerate(lengths):
            self._indices_by_length[length].append(index)
        self.lengths = sorted(self._indices_by_length)

    def take_row(self, width: int) -> list[int]:
        """Remove a row's sequences and return them, each time taking the longest that fits."""
        row: list[int] = []
        room = width
        while self.lengths and self.lengths[0] <= room:
            longest = bisect_right(self.lengths, room) - 1
            length = self.lengths[longest]
            indices = self._indices_by_length[length]
            row.append(indices.pop())
            room -= length
            if not indices:
                del self.lengths[longest]
        return row


def bucket(length: int) -> int:
    """Round a length up to the next of 12, 16, 24, 32, 48, 64 and so on."""
    power_of_two = max(16, 1 << (length - 1).bit_length())
    three_quarters = power_of_two * 3 // 4
    return power_of_two if length > three_quarters else three_quarters


def _rows_per_batch(width: int, batch_tokens: int) -> int:
    return max(1, round(batch_tokens / width))


def pack(lengths: Sequence[int], batch_tokens: int) -> Iterator[Plan]:
    """Yield batches of about `batch_tokens` tokens, which together hold each sequence once.

    Rows are filled with the longest sequence that still fits, so that little is padding. A few
    texts should not pay for a whole batch, so one that is at most a quarter full is made smaller.
    """
    unpacked = _Unpacked(lengths)
    while unpacked.lengths:
        width = max(PACKED_WIDTH, bucket(unpacked.lengths[-1]))
        rows = [unpacked.take_row(width) for _ in range(_rows_per_batch(width, batch_tokens))]
        used_rows = [row for row in rows if row]
        if 4 * len(used_rows) > len(rows):
            yield Plan(rows, width)
        elif len(used_rows) * width > CPU_TOKENS:
            quarter = math.ceil(len(rows) / 4)
            yield Plan(rows[:quarter], width)
        else:
            for row in used_rows:
                row_tokens = sum(lengths[index] for index in row)
                yield Plan([row], bucket(row_tokens))


def of_every_shape(max_tokens: int, batch_tokens: int) -> Iterable[list[int]]:
    """Return, for each shape that `pack` can make, lengths that it makes one such batch of."""
    widest = max(max_tokens, PACKED_WIDTH)
    widths = {bucket(length) for length in range(_SHORTEST_SEQUENCE, widest + 1)}
    lengths_by_shape = {}
    for width in widths:
        most_rows = _rows_per_batch(max(width, PACKED_WIDTH), batch_tokens)
        for rows in range(1, most_rows + 1):
            few_long = [min(width, max_tokens)] * rows
            many_short = [_SHORTEST_SEQUENCE] * (rows * width // _SHORTEST_SEQUENCE)
            for lengths in (few_long, many_short):
                plan = next(pack(lengths, batch_tokens))
                shape = (len(plan.rows), plan.width)
                lengths_by_shape[shape] = [lengths[index] for index in plan.members]
    return lengths_by_shape.values()


def assemble(
    plan: Plan, sequences: Sequences
) -> tuple[Shaped[np.ndarray, "rows tokens ..."], Layout]:
    """Lay out token ids or hidden states as the plan says, and return them with their layout.

    Segments count up in the order of `plan.members`.
    """
    shape = (len(plan.rows), plan.width)
    sample = sequences[plan.members[0]]
    values = np.zeros(shape + sample.shape[1:], sample.dtype)
    segments = np.full(shape, -1, np.int32)
    positions = np.zeros(shape, np.int32)
    segment = 0
    for row, members in enumerate(plan.rows):
        start = 0
        for index in members:
            length = len(sequences[index])
            columns = slice(start, start + length)
            values[row, columns] = sequences[index]
            segments[row, columns] = segment
            positions[row, columns] = np.arange(length)
            start += length
            segment += 1
    return values, Layout(segments, positions)


def one_a_row(sequences: Sequences, width: int) -> Shaped[np.ndarray, "rows tokens ..."]:
    """Return the sequences padded to `width`, each in a row of its own."""
    rows = [[index] for index in range(len(sequences))]
    values, _ = assemble(Plan(rows, width), sequences)
    return values
