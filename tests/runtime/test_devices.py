"""bfloat16, fused attention and memory. What needs an accelerator skips without one."""

import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import toy

import jnovelty
from jnovelty.encoders import attention, batching, bert, cnn, convnet, text
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.text import embed
from jnovelty.runtime import devices
from jnovelty.runtime.devices import FULL, Compute
from jnovelty.text.reader import tokenize
from jnovelty.training import batches, head, joint, pairs, step
from jnovelty.training.losses import Tuned

KERNELS = [
    pytest.param(Compute("bfloat16", "xla"), id="xla"),
    pytest.param(
        Compute("bfloat16", "cudnn"),
        id="cudnn",
        marks=pytest.mark.skipif(not devices.compute("auto").fused, reason="needs an Ampere GPU"),
    ),
]
TEXTS = ["oak " * 180, "apple iron golf " * 40, "cod", ""]


@pytest.mark.parametrize(
    ("platform", "capability", "automatic"),
    [
        ("cpu", "", FULL),
        ("gpu", "7.5", FULL),
        ("gpu", "gfx90a", FULL),
        ("gpu", "10.0", Compute("bfloat16", "cudnn")),
        ("tpu", "", Compute("bfloat16")),
    ],
)
def test_the_precision_follows_the_device(platform, capability, automatic, monkeypatch):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert (devices.compute("auto"), devices.compute("float32")) == (automatic, FULL)
    assert devices.compute("bfloat16").dtype == "bfloat16"


def test_work_comes_back_in_order_and_a_failure_leaves_no_thread():
    before, started = threading.active_count(), []
    assert list(devices.spread(lambda _, item: -item, range(99))) == [-i for i in range(99)]
    with pytest.raises(ZeroDivisionError):
        list(devices.spread(lambda _, item: started.append(item) or 1 / item, range(10**6)))
    assert len(started) < 100
    assert threading.active_count() <= before


@pytest.mark.parametrize("compute", KERNELS)
def test_packed_texts_in_bfloat16(compute, checkpoint, monkeypatch):
    encoder = load_encoder(str(checkpoint), 512, "mean")
    ids = tokenize(encoder, TEXTS).ids
    expected = embed(encoder, ids)
    monkeypatch.setattr(devices, "compute", lambda precision: compute)
    assert 1e-6 < np.abs(embed(encoder, ids) - expected).max() < 1e-2


@pytest.mark.parametrize("compute", KERNELS)
def test_gradients_in_bfloat16(compute, checkpoint):
    encoder, classifier = load_encoder(str(checkpoint), 512, "mean"), head.for_tuning(32, 4)
    classifier["kernel"] += np.random.default_rng(0).normal(0, 0.1, (32, 4))
    ids, params = tokenize(encoder, TEXTS).ids, step.start(classifier, encoder.pretrained).params
    inputs, layout = batching.assemble(batching.Plan([[0], [1, 2, 3]], 192), ids)
    batch = step.Batch(inputs, np.arange(4), np.full(4, 0.25), layout)
    tuned = Tuned(encoder.shape, encoder.shape.blocks, "mean", 0.0)
    full, half = (
        jax.tree.leaves(jax.jit(jax.grad(own))(params, classifier, batch, jax.random.key(0)))
        for own in (tuned, replace(tuned, compute=compute))
    )
    for exact, rounded in zip(full, half, strict=True):
        assert rounded.dtype == np.float32
        assert np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.slow
def test_a_bfloat16_model_learns_and_keeps_its_precision(config):
    settings = config | {"precision": "bfloat16"}
    jnovelty.train(*toy.texts(toy.OLD, 40), config=settings, tune_layers=1).save("model")
    model, (texts, labels) = jnovelty.load("model"), toy.texts(toy.OLD, 10, seed=1)
    assert model.detect(texts, "maxprob").nearest.tolist() == labels
    encoder = model._state.encoder
    ids = tokenize(encoder, texts).ids
    assert (embed(encoder, ids) != embed(replace(encoder, precision="float32"), ids)).any()


def products(function, platform, *arguments):
    """The matrix products of its program for a platform, which takes no device to write."""
    program = function.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    found = re.findall(r"stablehlo.dot_general.*", program)
    assert found
    return found


def step_products(loss, platform, classifier, weights, task):
    batch, state = next(batches.of_run(task, 4, 0, 1, 0)), step.start(classifier, weights)
    given = state, classifier, batch, step.Rates(1.0, 1.0, 0.0), np.zeros(2, np.uint32)
    return products(jax.jit(step.compiled(loss)), platform, *given)


@pytest.fixture
def off_the_cpu(monkeypatch):
    """The encoder's branches for an accelerator, with nothing kept that the others traced."""

    def forget():
        for cached in bert._abstract, step.compiled:
            cached.cache_clear()
        text.apply_block.clear_cache()

    forget()
    for module in bert, attention:
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    yield
    forget()


@pytest.mark.usefixtures("off_the_cpu")
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("network", ["float32", "bfloat16", "fused", "cnn"])
def test_the_step_and_the_encoder_lower_for_accelerators(network, platform, checkpoint):
    encoder = load_encoder(str(checkpoint), 512, "mean")
    ids, shape, weights = tokenize(encoder, TEXTS).ids, encoder.shape, encoder.pretrained
    if network == "cnn":
        shape, weights = cnn.untrained(weights["embeddings"]["words"]["embedding"])
    halved = {"bfloat16": Compute("bfloat16"), "fused": Compute("bfloat16", "xla")}
    compute = halved.get(network, FULL)
    task = batches.Task(
        lambda rows: [ids[r] for r in rows], np.arange(4), np.array([*map(len, ids)])
    )
    tuned = Tuned(shape, shape.blocks, "mean", 0.1, compute=compute)
    x, layout = batching.assemble(batching.Plan([[0, 3]], 192), ids)
    given = shape, compute, weights["layer_0"], np.zeros((*x.shape, 32), np.float32), layout
    for found in (
        step_products(tuned, platform, head.for_tuning(shape.outputs, 4), weights, task),
        products(text.apply_block, platform, *given),
    ):
        assert any("bf16" in own for own in found) == (network in halved)
        assert all("HIGHEST" in own for own in found) == (network not in halved)


def test_the_network_of_images_is_in_full_precision_on_a_tpu():
    rng = np.random.default_rng(0)
    weights = convnet.untrained(rng).weights | {"pairs": pairs.untrained(convnet.WIDTH, rng)}
    task = batches.Task(lambda rows: np.ones((len(rows), 2, 28, 28, 1), np.float32), np.arange(4))
    found = step_products(joint.loss, "tpu", head.for_codes(convnet.WIDTH, 4), weights, task)
    assert all("HIGHEST" in own for own in found)
