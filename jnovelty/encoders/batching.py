"""Sequences of any length into a few fixed shapes, since each shape is compiled once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

from jnovelty.encoders.bert import Layout
from jnovelty.text.reader import Sequences

# Enough tokens for the matrix products to run at full speed, few enough to stay in a core's cache.
CPU_TOKENS = 512
ACCELERATOR_TOKENS = 16_384
PACKED_WIDTH = 64


class Plan(NamedTuple):
    """A batch to build: the sequences in each row, by index, and the tokens a row holds."""

    rows: list[list[int]]
    width: int

    @property
    def members(self) -> list[int]:
        return [index for row in self.rows for index in row]


def bucket(length: int) -> int:
    """The next of 12, 16, 24, 32, 48, 64 and so on."""
    power = max(16, 1 << (length - 1).bit_length())
    return power if 4 * length > 3 * power else power * 3 // 4


def pack(lengths: Sequence[int], batch_tokens: int) -> Iterator[Plan]:
    """Fill rows with the longest sequence that still fits, so that little is padding."""
    waiting = defaultdict(list)
    for index, length in enumerate(lengths):
        waiting[length].append(index)
    sizes = sorted(waiting)

    def fill(room: int) -> list[int]:
        row = []
        while fits := bisect_right(sizes, room):
            size = sizes[fits - 1]
            row.append(waiting[size].pop())
            room -= size
            if not waiting[size]:
                del sizes[fits - 1]
        return row

    while sizes:
        width = max(PACKED_WIDTH, bucket(sizes[-1]))
        rows = [fill(width) for _ in range(max(1, round(batch_tokens / width)))]
        used = [row for row in rows if row]
        if 4 * len(used) > len(rows):
            yield Plan(rows, width)
        elif len(used) * width > CPU_TOKENS:
            yield Plan(rows[: -(-len(rows) // 4)], width)
        else:  # a few texts should not pay for a whole batch
            yield from (Plan([row], bucket(sum(lengths[i] for i in row))) for row in used)


def of_every_shape(max_tokens: int, batch_tokens: int) -> Iterable[list[int]]:
    """Lengths of sequences that `pack` makes one batch of, for each shape that it can make."""
    found = {}
    for width in {bucket(length) for length in range(2, max(max_tokens, PACKED_WIDTH) + 1)}:
        length = min(width, max_tokens)
        for rows in range(1, max(1, round(batch_tokens / max(width, PACKED_WIDTH))) + 1):
            for lengths in ([length] * rows, [2] * (rows * width // 2)):
                plan = next(pack(lengths, batch_tokens))
                found[len(plan.rows), plan.width] = [lengths[at] for at in plan.members]
    return found.values()


def assemble(
    plan: Plan, sequences: Sequences
) -> tuple[Shaped[np.ndarray, "rows tokens ..."], Layout]:
    """Lay out token ids or hidden states. Segments count up in the order of `plan.members`."""
    shape, sample = (len(plan.rows), plan.width), sequences[plan.members[0]]
    values = np.zeros(shape + sample.shape[1:], sample.dtype)
    segments, positions = np.full(shape, -1, np.int32), np.zeros(shape, np.int32)
    segment = 0
    for row, members in enumerate(plan.rows):
        start = 0
        for index in members:
            length = len(sequences[index])
            place = row, slice(start, start + length)
            values[place] = sequences[index]
            segments[place] = segment
            positions[place] = np.arange(length)
            start, segment = start + length, segment + 1
    return values, Layout(segments, positions)


def one_a_row(sequences: Sequences, width: int) -> Shaped[np.ndarray, "rows tokens ..."]:
    """Padded, not packed."""
    rows = [[index] for index in range(len(sequences))]
    return assemble(Plan(rows, width), sequences)[0]
