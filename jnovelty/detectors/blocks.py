"""Running a compiled function on blocks of rows of a few fixed sizes.

That compiles few programs, and makes no array of all the rows by all the examples.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Shaped

from jnovelty.runtime import devices

SMALL_BLOCK = 8  # rows at once, for a request of no more than these
MEDIUM_BLOCK = 32  # rows at once, for a request of up to three such blocks
LARGE_BLOCK = 256  # rows at once, for any longer request
BLOCKS = (SMALL_BLOCK, MEDIUM_BLOCK, LARGE_BLOCK)
_LEAST_PADDING_STEP = 256  # rows between one padded size and the next


def padded(rows: Shaped[np.ndarray, "rows ..."], value: float) -> Shaped[np.ndarray, "more ..."]:
    """Pad the rows to one of a few sizes, so that a model that grows a little compiles nothing."""
    next_power_of_two = 1 << len(rows).bit_length()
    step = max(_LEAST_PADDING_STEP, next_power_of_two // 16)
    padding = np.full((-len(rows) % step, *rows.shape[1:]), value, rows.dtype)
    return np.concatenate([rows, padding])


def in_blocks(
    function: Callable[[Any, Any], Any], state: Any, rows: Any, most: int = LARGE_BLOCK
) -> Any:
    """Return `function(state, rows)` as NumPy arrays, compiled and applied block by block.

    `rows` is an array or a tree of arrays, with one row or more. `most` is the largest block.
    """
    arrays = jax.tree.leaves(rows)
    count = len(arrays[0])
    size = _block_size(count, most)
    shapes = [(size, *array.shape[1:]) for array in arrays]
    states = devices.OnEach(state)
    compiled = devices.program(function, state, *shapes)

    def run_block(device: Any, start: int) -> Any:
        which: slice | np.ndarray = slice(start, start + size)
        if start + size > count:  # the last row fills the last block up
            which = np.minimum(start + np.arange(size), count - 1)
        with jax.default_device(device):
            result = compiled(states[device], jax.tree.map(lambda array: array[which], rows))
        return jax.tree.map(np.asarray, result)

    results = devices.spread(run_block, range(0, count, size))
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[:count], *results)


def _block_size(count: int, most: int) -> int:
    """Choose the size of the blocks for `count` rows."""
    if count >= most:
        return most
    if count <= SMALL_BLOCK:
        return SMALL_BLOCK
    size = MEDIUM_BLOCK if count <= 3 * MEDIUM_BLOCK else LARGE_BLOCK
    return min(size, most)
