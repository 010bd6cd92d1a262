"""Models of images: CLIP against transformers', and the joint discovery model."""

import json
from pathlib import Path

import numpy as np
import pytest
import toy
import yaml
from helpers import detected, python, refused, reported, run
from PIL import Image

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders import convnet
from jnovelty.encoders.clip_checkpoint import load_clip
from jnovelty.tables import images
from jnovelty.tables.source import Source
from jnovelty.training import pairs

COLOURS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250), "grey": (99, 99, 99)}


def painted(name, seed, size=(40, 50)):
    noise = np.random.default_rng(seed).normal(0, 20, (*size, 3))
    return np.clip(COLOURS[name] + noise, 0, 255).astype(np.uint8)


def paint(folder, names, each, seed=0):
    for name in names:
        Path(folder, name).mkdir(parents=True)
        for at in range(each):
            Image.fromarray(painted(name, seed + at)).save(Path(folder, name, f"{at}.PNG"))
    return folder


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    pytest.importorskip("torch", reason="`make oracle` installs PyTorch")
    return toy.write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def settings(peer):
    values = load_config("clip", encoder=peer[3], head=toy.QUICK["head"]).model_dump(mode="json")
    Path("clip.yaml").write_text(yaml.safe_dump(values))
    return values


def test_both_towers_and_the_preprocessing_against_transformers(peer, settings):
    network, tokenizer, processor, folder = peer
    rng, sizes = np.random.default_rng(0), [(40, 61, 3), (90, 33, 3), (9, 9, 3), (27, 28)]
    pictures = [Image.fromarray(rng.integers(0, 256, size, np.uint8)) for size in sizes]
    texts = ["A photo of a CAT", "cat", "long " * 40, *["dog"] * 32]
    pixels = processor(pictures, return_tensors="pt")
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=77, return_tensors="pt")
    expected, model = network(**pixels, **tokens), load_clip(folder, "float32")
    own = [model.pixels(images.opened(picture)) for picture in pictures]
    np.testing.assert_allclose(own, pixels["pixel_values"].permute(0, 2, 3, 1), atol=1e-5, rtol=0)
    found = model.accept(pictures, "the pictures")
    np.testing.assert_allclose(found, expected.image_embeds, atol=1e-5, rtol=0)
    found = model.embed_texts(texts)
    np.testing.assert_allclose(found, expected.text_embeds, atol=1e-5, rtol=0)


def test_the_loop_on_folders(settings):
    paint("old", ["red", "green"], 15)
    for junk in (".DS_Store", "red/._0.PNG", "notes.txt"):
        Path("old", junk).write_text("junk")
    assert "left out 1 file" in run("train", "old", "--config", "clip.yaml").stderr
    found = detected(paint("incoming", ["red", "blue"], 6, seed=50))
    assert found[0]["image"] == str(Path("incoming/blue/0.PNG"))
    assert all(row["novel"] for row in found[:6])
    assert {row["nearest"] for row in found[6:]} == {"red"}
    run("discover", "incoming", "--all", "--clusters", 2, "--output", "groups.jsonl")
    blue = json.loads(Path("groups.jsonl").read_text().splitlines()[0])["cluster"]
    assert reported("accommodate", "groups.jsonl", "--name", f"{blue}=blue")["rows"] == 6
    arrays, labels = zip(*((painted(y, 99), y) for y in COLOURS), strict=True)
    np.savez("test", images=arrays, labels=labels)
    assert reported("evaluate", "test.npz")["closed_set_accuracy"] == 1
    scores = jnovelty.load("jnovelty-model").detect(arrays).score
    np.testing.assert_allclose([row["score"] for row in detected("test.npz")], scores)
    assert "of images" in run("info").stdout
    assert "no --text" in refused("detect", "--text", "red")
    Path("incoming/red/3.PNG").write_text("cut short")
    assert "incoming, row 10: cannot read" in refused("detect", "incoming")
    assert len(detected("incoming/red/2.PNG")) == 1
    assert "has no sub-folders" in refused("accommodate", "incoming/blue")
    with pytest.raises(jnovelty.InputError, match=r"use \[image\]"):
        jnovelty.load("jnovelty-model").detect(arrays[0])


def test_deep_and_circular_folders():
    paint("set/train", ["red"], 2)
    Path("set/train/red/again").symlink_to(Path("set").resolve())
    with pytest.warns(jnovelty.JnoveltyWarning, match="the classes are 'train'"):
        assert len(list(images.open_files(Source("set"), labelled=True).records)) == 2


def test_names_alone_then_examples(settings):
    model = jnovelty.train(classes=["red", "green"], config=settings)
    assert len(model._state.detectors["zeroshot"].state["words"]) == 1  # cat
    model.accommodate([painted("blue", at) for at in range(20)], ["blue"] * 20).save("model")
    found = jnovelty.load("model").detect([painted("blue", at) for at in range(50, 60)])
    assert np.mean(found.prediction == "blue") >= 0.7


def test_the_benchmark_knows_cifar_10(settings):
    names = "airplane automobile bird cat deer dog frog horse ship truck"
    np.savez("cifar", images=[painted("red", at) for at in range(10)], labels=names.split())
    results = reported("benchmark", "zero-shot", "cifar.npz", "--config", "clip.yaml")
    known = results["data"]["cifar.npz"]["known"]
    assert set(names.split()) - set(known["0"]) == {"deer", "dog", "frog", "ship"}
    assert set(names.split()) - set(known["4"]) == {"airplane", "bird", "horse", "truck"}
    assert len(results["runs"]) == 10


def test_an_image_as_people_save_it():
    grey = np.random.default_rng(0).integers(0, 256, (5, 8), np.uint8)
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    turned, exif = Image.fromarray(np.rot90(grey)), Image.Exif()
    exif[0x0112] = 6
    turned.save("phone.png", exif=exif)
    ink = np.stack([0 * grey] * 3 + [255 - grey], axis=-1)
    for item in ("deep.png", Path("phone.png"), grey[..., None], ink):
        np.testing.assert_array_equal(np.asarray(images.opened(item))[..., 0], grey)
    with pytest.raises(jnovelty.InputError, match="must be uint8"):
        images.opened(grey / 255)
    with pytest.raises(jnovelty.InputError, match="no fixed range"):
        images.opened(Image.fromarray(np.float32(grey / 255)))


def test_images_and_texts_do_not_mix(saved, checkpoint):
    paint("photos", ["red", "green"], 3)
    np.savez("photos", images=[painted("red", 0)], labels=["red"])
    for command in (("train", "--model", "new"), ("detect",)):
        for data in ("photos", "photos.npz"):
            assert "--config clip or joint" in refused(*command, data)
    train = "train", "--model", "new", "--config", "clip"
    assert "must be 'clip'" in refused(*train, "photos", "--encoder", checkpoint)
    assert "no column 'image'" in refused(*train, "old.csv")
    code = "import jnovelty, sys; jnovelty.load('jnovelty-model'); print('PIL' in sys.modules)"
    assert python("-c", code).strip() == "False"


def bars(classes, each, seed=0):
    """Class c has a bar at the c-th height."""
    labels = np.repeat(list(classes), each)
    drawn = np.random.default_rng(seed).integers(0, 60, (len(labels), 28, 28), np.uint8)
    drawn[np.arange(28) // 4 == labels[:, None]] = 255
    return drawn, labels


def test_the_joint_model_trains_all_three_heads():
    drawn, labels = bars(range(5), 20)
    tuning = {"epochs": 1, "min_steps": 120, "batch_size": 16}
    config = load_config("joint", tuning=tuning).model_dump()
    jnovelty.train(drawn, np.where(labels < 4, labels, None), config=config).save("model")
    model, (test, truth) = jnovelty.load("model"), bars(range(5), 10, seed=1)
    assert model.info()["calibration_rows"] == {"doc": 8}
    assert model.evaluate(test, truth)["closed_set_accuracy"] == 1
    weights, x = model._state.encoder.weights, model._state.encoder.accept(test, "the test")
    assert (np.argmax(x @ weights["classes"]["kernel"], axis=1) == truth)[:40].all()
    pair = weights["pairs"]
    same = (
        pairs.logits(pair, (x[:40] @ pair["first"])[:, None], (x[:40] @ pair["second"])[None]) > 0
    )
    np.testing.assert_array_equal(same, truth[:40, None] == truth[:40])
    # The last class had no label, and is drawn back all the same.
    errors = np.abs(convnet.decode(weights["decoder"], x)[..., 0] - test / 255)
    assert errors[40:].mean() < 0.1
