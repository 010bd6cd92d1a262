"""A saved state holds row numbers, and not a second copy of the model's embeddings."""

import copy

import numpy as np
import pytest
import toy
from scipy import sparse

from jnovelty import detectors
from jnovelty.core.config import load_config
from jnovelty.core.inputs import fingerprints
from jnovelty.detectors.base import Examples, Features, KernelCache
from jnovelty.detectors.kernel import ridge

SETTINGS = load_config().detectors
EMBEDDINGS, LABELS = toy.blobs(range(4), 40, spread=0.3)
# Some of the model's rows, out of order, and one of them twice.
ROWS = np.append(np.random.default_rng(0).permutation(160)[:120], [7, 7])


def examples(with_tokens=False):
    embeddings = EMBEDDINGS[ROWS]
    copies = fingerprints(embeddings)
    tokens = sparse.csr_array((embeddings > 0.2).astype(np.float32)) if with_tokens else None
    texts = np.array(toy.texts(toy.OLD, 60)[0], object)[ROWS]
    features = Features(embeddings, None, copies.astype(np.uint32), texts=texts, tokens=tokens)
    return Examples(features, LABELS[ROWS], copies, copies, 4, rows=ROWS)


def assert_same_bits(state, expected):
    assert state.keys() == expected.keys()
    for name, array in expected.items():
        assert state[name].dtype == array.dtype
        assert state[name].shape == array.shape
        assert np.asarray(state[name]).tobytes() == np.asarray(array).tobytes()


def saved(method, state):
    np.savez("state.npz", **method.compact(state))
    with np.load("state.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize("with_tokens", [False, True])
@pytest.mark.parametrize("solver", ["exact", "landmarks", "extension"])
def test_kernel_is_restored_bit_for_bit(solver, with_tokens, monkeypatch):
    training = examples(with_tokens)
    if solver == "landmarks":
        for name, value in {"EXACT_ROWS": 0, "LANDMARKS": 30, "WORK": 0}.items():
            monkeypatch.setattr(ridge, name, value)
    if solver == "extension":
        training = training._replace(core=np.arange(len(ROWS)) < 100, cache=KernelCache())
    method = detectors.resolve(
        "kernel", {"embeddings", "texts", "tokens" if with_tokens else "ids"}
    )
    state, _ = method.fit_left_out(training, SETTINGS)
    arrays = saved(method, state)
    assert "points" not in arrays
    assert_same_bits(method.restore(arrays, EMBEDDINGS), state)


def test_knn_is_restored_bit_for_bit():
    method = detectors.resolve("knn", {"embeddings"})
    state = method.fit(examples(), SETTINGS, 0)
    arrays = saved(method, state)
    assert "points" not in arrays
    assert_same_bits(method.restore(arrays, EMBEDDINGS), state)


@pytest.mark.parametrize("name", ["kernel", "knn", "euclid-embedding"])
def test_a_state_with_no_row_numbers_is_saved_whole(name):
    method = detectors.resolve(name, {"embeddings"})
    state = method.fit(examples()._replace(rows=None), SETTINGS, 0)
    arrays = saved(method, state)
    assert arrays.keys() == state.keys()
    assert_same_bits(method.restore(arrays, EMBEDDINGS[:0]), state)


def test_a_copy_of_the_cache_shares_the_factor_until_it_needs_another():
    method = detectors.resolve("kernel", {"embeddings"})

    def fit(cache, core_rows):
        core = np.arange(len(ROWS)) < core_rows
        method.fit(examples()._replace(core=core, cache=cache), SETTINGS, 0)

    first = KernelCache()
    fit(first, 100)
    factor = first.factor
    assert not factor.root.flags.writeable
    second = copy.copy(first)
    fit(second, 100)
    assert second.factor is factor
    fit(second, 90)
    assert second.factor is not factor
    assert first.factor is factor
