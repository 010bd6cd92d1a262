"""Running a graph on token ids, with ONNX Runtime."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jnovelty.core.errors import needed
from jnovelty.runtime import progress
from jnovelty.runtime.cores import cores

_BATCH_TOKENS = 512  # with their padding. So many stay in a core's cache


class Session:
    """Runs the graph in a file on batches of texts, one batch to a core.

    The runtime starts no threads of its own, so a fork is safe.
    """

    def __init__(self, graph: Path) -> None:
        runtime = needed("onnxruntime", "onnx")
        # Importing jnovelty turns telemetry off. If the program had imported the runtime before
        # that, this call still keeps our sessions out of it.
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every shape
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def batches(
        self, tokens: Sequence[np.ndarray], names: Sequence[str]
    ) -> Iterator[tuple[Int[np.ndarray, " some"], list[np.ndarray]]]:
        """The rows of each batch, and its outputs of these names."""
        lengths = np.array(list(map(len, tokens)))

        def run(rows: Int[np.ndarray, " some"]) -> tuple[np.ndarray, list[np.ndarray]]:
            mask = np.arange(lengths[rows[0]]) < lengths[rows, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            given = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            return rows, self._session.run(names, given)

        order, batches = np.argsort(-lengths, kind="stable"), []
        while len(order):
            rows, order = np.split(order, [max(_BATCH_TOKENS // lengths[order[0]], 1)])
            batches.append(rows)
        if len(batches) < 2:
            yield from map(run, batches)
            return
        pool = ThreadPoolExecutor(cores())
        try:
            with progress.bar("encoding", len(lengths), "text") as bar:
                for rows, found in pool.map(run, batches):
                    bar.update(len(rows))
                    yield rows, found
        finally:
            pool.shutdown(cancel_futures=True)

    def run(self, tokens: Sequence[np.ndarray], *names: str) -> list[np.ndarray]:
        """These outputs, with a row for each text."""
        # The graph takes no empty batch, so a stand-in gives the shapes.
        given = tokens if len(tokens) else [np.zeros(2, np.int32)]
        rows, found = zip(*self.batches(given, names), strict=True)
        order = np.argsort(np.concatenate(rows))[: len(tokens)]
        return [np.concatenate(own)[order] for own in zip(*found, strict=True)]
