"""Run a graph on token ids, with ONNX Runtime."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty.core.errors import needed
from jnovelty.runtime import progress
from jnovelty.runtime.cores import cores

TokenIds: TypeAlias = Sequence[Int[np.ndarray, " tokens"]]  # an array for each text
# The graph's inputs beside the tokens, by name.
Further: TypeAlias = Mapping[str, Float[np.ndarray, "texts width"]]
# The indices of a batch's texts, and each output that was asked for.
BatchOutputs: TypeAlias = tuple[Int[np.ndarray, " batch"], list[Shaped[np.ndarray, "..."]]]

# The most tokens in a batch of several texts, with their padding. So many stay in a core's cache.
_BATCH_TOKENS = 512


class Session:
    """Runs the graph in a file on batches of texts, one batch to a core.

    The runtime starts no threads of its own, so a fork is safe.
    """

    def __init__(self, graph: Path, batch_tokens: int = _BATCH_TOKENS) -> None:
        self._batch_tokens = batch_tokens
        runtime = needed("onnxruntime", "onnx")
        # Importing jnovelty turns telemetry off. If the program had imported the runtime before
        # that, this call still keeps our sessions out of it.
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every shape
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    @property
    def further_widths(self) -> dict[str, int]:
        """The width of each input beside the two for the tokens, by its name."""
        return {given.name: given.shape[1] for given in self._session.get_inputs()[2:]}

    def batches(
        self, tokens: TokenIds, names: Sequence[str], further: Further | None = None
    ) -> Iterator[BatchOutputs]:
        """Yield the rows of each batch, with its outputs of these names."""
        lengths = np.fromiter(map(len, tokens), int, len(tokens))
        batches = _batches_by_length(lengths, self._batch_tokens)
        run_batch = partial(self._run_batch, tokens, further or {}, lengths, names)
        if len(batches) < 2:
            yield from map(run_batch, batches)
            return
        pool = ThreadPoolExecutor(cores())
        try:
            with progress.bar("encoding", len(lengths), "text") as bar:
                for rows, outputs in pool.map(run_batch, batches):
                    bar.update(len(rows))
                    yield rows, outputs
        finally:
            pool.shutdown(cancel_futures=True)

    def run(
        self, tokens: TokenIds, *names: str, further: Further | None = None
    ) -> list[Shaped[np.ndarray, "texts ..."]]:
        """Return the outputs of these names, each with a row for each text."""
        text_count = len(tokens)
        if text_count == 0:
            # The graph takes no empty batch, so a stand-in gives the shapes.
            tokens = [np.zeros(2, np.int32)]
            further = {
                name: np.pad(values, ((0, 1), (0, 0))) for name, values in (further or {}).items()
            }
        rows_by_batch, outputs_by_batch = zip(*self.batches(tokens, names, further), strict=True)
        text_order = np.argsort(np.concatenate(rows_by_batch))[:text_count]
        batches_by_output = zip(*outputs_by_batch, strict=True)
        return [np.concatenate(batches)[text_order] for batches in batches_by_output]

    def _run_batch(
        self,
        tokens: TokenIds,
        further: Further,
        lengths: Int[np.ndarray, " texts"],
        names: Sequence[str],
        rows: Int[np.ndarray, " batch"],
    ) -> BatchOutputs:
        """Run the texts of these rows, padded to the length of the first, which is the longest."""
        mask = np.arange(lengths[rows[0]]) < lengths[rows, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([tokens[row] for row in rows.tolist()])
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        inputs |= {name: values[rows] for name, values in further.items()}
        return rows, self._session.run(names, inputs)


def _batches_by_length(
    lengths: Int[np.ndarray, " texts"], tokens: int
) -> list[Int[np.ndarray, " batch"]]:
    """Group the rows into batches of texts of similar length, the longest first."""
    remaining = np.argsort(-lengths, kind="stable")
    batches = []
    while len(remaining):
        size = max(tokens // lengths[remaining[0]], 1)
        batches.append(remaining[:size])
        remaining = remaining[size:]
    return batches
