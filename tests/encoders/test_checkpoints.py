"""Small random checkpoints of every family, beside sentence-transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import TINY, from_hub, parameters
from tokenizers import Tokenizer

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.encoders.pretrained import load_encoder

TEXTS = ["Apple pear", "iron " * 9 + "golf oak", "the elm " * 30, "tin"]
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
FAMILIES = {
    "bert": SIZES,
    "xlm-roberta": SIZES | {"pad_token_id": 0},
    "distilbert": {"dim": 32, "hidden_dim": 48, "n_heads": 2},
    "modernbert": SIZES
    | {"local_attention": 8, "global_attn_every_n_layers": 2, "pad_token_id": 0},
}


def change(path, **settings):
    path = Path(path)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


@pytest.fixture
def library():
    return pytest.importorskip("sentence_transformers", reason="`make bench` installs it")


def written(library, checkpoint, family, pooling):
    """With shards, two dense layers, a prompt and a limit of its own."""
    import torch
    import transformers
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=40, num_hidden_layers=3, **FAMILIES[family]
    )
    network = transformers.AutoModel.from_config(config).requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.15 * torch.randn_like(parameter)
    network.save_pretrained("plain")
    names = {"pad_token": "[PAD]", "model_input_names": ["input_ids", "attention_mask"]}
    transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(checkpoint / "tokenizer.json"), **names
    ).save_pretrained("plain")
    steps = [
        modules.Transformer("plain", max_seq_length=40),
        modules.Pooling(32, pooling),
        modules.Dense(32, 24),
        modules.Dense(24, 16, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    ]
    prompts = {"prompts": {"query": "my owl "}, "default_prompt_name": "query"}
    reference = library.SentenceTransformer(modules=steps, device="cpu", **prompts)
    reference.save("encoder", create_model_card=False)
    Path("encoder/model.safetensors").unlink()
    network.save_pretrained("encoder", max_shard_size="40KB")
    assert len(list(Path("encoder").glob("model-*.safetensors"))) > 1
    return reference


@pytest.mark.parametrize(
    ("family", "pooling"),
    [
        pytest.param("xlm-roberta", "cls", marks=pytest.mark.slow),
        pytest.param("distilbert", "max", marks=pytest.mark.slow),
        ("modernbert", "mean"),
    ],
)
def test_a_family_is_followed_tuned_saved_and_exported(family, pooling, library, checkpoint):
    reference, rows = written(library, checkpoint, family, pooling), toy.texts(toy.OLD, 12)
    config = toy.QUICK | {"encoder": "encoder", "mend_typos": False}
    frozen = jnovelty.train(*rows, config=config)
    np.testing.assert_allclose(frozen.embed(TEXTS), reference.encode(TEXTS), atol=1e-5)
    assert frozen.detect([*TEXTS, ""]).truncated.tolist() == [False, False, True, False, False]
    assert frozen.detect(["", "zzz"]).novel.all()  # the prefix is no known word of theirs
    assert (
        frozen.info()["config"].items()
        >= {"max_tokens": 40, "pooling": pooling, "prefix": "my owl "}.items()
    )

    tuned = jnovelty.train(*rows, config=config, tune_layers="all" if family == "modernbert" else 1)
    assert np.abs(tuned.embed(TEXTS) - frozen.embed(TEXTS)).max() > 1e-3
    assert np.isfinite(parameters(tuned)).all()
    assert (tuned.detect(rows[0]).nearest == rows[1]).mean() > 0.9
    tuned.save("model")
    np.testing.assert_array_equal(jnovelty.load("model").embed(TEXTS), tuned.embed(TEXTS))
    if family == "modernbert":
        with pytest.raises(InputError, match="modernbert cannot be exported"):
            tuned.export("export")
    else:
        tuned.export("export")
        np.testing.assert_allclose(
            jnovelty.Export("export").embed(TEXTS), tuned.embed(TEXTS), atol=1e-5
        )


@pytest.mark.parametrize(
    ("processing", "limit"),
    [
        ({"text": {"max_length": 12}}, 12),
        ({"text": {"max_length": 50}}, 50),
        ({"text": {"max_length": 12}, "common": {"max_length": 20}}, 20),
        ({"text": {"max_length": 12, "truncation": False}}, 512),
        ({"image": {"max_length": 12}}, 40),
    ],
)
def test_a_limit_in_processing_kwargs_is_followed(processing, limit, library, checkpoint):
    saved = written(library, checkpoint, "bert", "mean")
    saved[0].processing_kwargs = processing
    saved.save("limited", create_model_card=False)
    reference = library.SentenceTransformer("limited", device="cpu")
    config = toy.QUICK | {"encoder": "limited", "mend_typos": False}
    model = jnovelty.train(*toy.texts(toy.OLD, 12), config=config)
    assert model.info()["encoder"]["max_tokens"] == limit
    np.testing.assert_allclose(model.embed(TEXTS), reference.encode(TEXTS), atol=1e-5)


def test_modernbert_has_rotary_positions_whatever_its_config_says(library, checkpoint):
    written(library, checkpoint, "modernbert", "mean")
    change("encoder/config.json", position_embedding_type="sans_pos")
    reference = library.SentenceTransformer("encoder", device="cpu")
    config = toy.QUICK | {"encoder": "encoder", "mend_typos": False}
    model = jnovelty.train(*toy.texts(toy.OLD, 12), config=config)
    np.testing.assert_allclose(model.embed(TEXTS), reference.encode(TEXTS), atol=1e-5)


@pytest.fixture
def older(checkpoint):
    """As sentence-transformers 2 wrote it."""
    shutil.copytree(checkpoint, "encoder")
    kinds = {"Transformer": "", "Pooling": "1_Pooling"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in kinds.items()]
    Path("encoder/modules.json").write_text(json.dumps(modules))
    Path("encoder/1_Pooling").mkdir()
    change(
        "encoder/1_Pooling/config.json", pooling_mode_cls_token=True, pooling_mode_mean_tokens=False
    )
    change("encoder/sentence_bert_config.json", max_seq_length=300)
    return modules


def test_a_setting_wins_over_the_checkpoint(older, checkpoint):
    def facts(*arguments):
        own = load_encoder(*arguments)
        return own.max_tokens, own.pooling, own.prefix

    change(
        "encoder/config_sentence_transformers.json", prompts={"q": "my "}, default_prompt_name="q"
    )
    assert facts("encoder", None, None) == (300, "cls", "my ")
    assert facts("encoder", 400, "mean", "") == (400, "mean", "")
    assert facts(str(checkpoint), None, None) == (256, "mean", "")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_lasttoken": True}, "pooling is cls and lasttoken"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "pooling is weightedmean"),
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
        ("sentence_bert_config.json", {"max_seq_length": 3}, "prefix leaves no room"),
        ("sentence_bert_config.json", {"max_seq_length": "many"}, "malformed"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(name, settings, message, older):
    change(f"encoder/{name}", **settings)
    with pytest.raises(InputError, match=message):
        load_encoder("encoder", None, None, "my ")


def test_another_module_is_refused_by_name(older):
    more = {"type": "sentence_transformers.models.LayerNorm", "path": "2"}
    Path("encoder/modules.json").write_text(json.dumps([*older, more]))
    with pytest.raises(InputError, match="Pooling, LayerNorm"):
        load_encoder("encoder", None, None)


def test_the_tokenizer_follows_its_config(older):
    def tokens():
        return load_encoder("encoder", None, None).tokenizer.encode("Oak").tokens

    change("encoder/tokenizer.json", post_processor=None)
    change("encoder/tokenizer_config.json", do_lower_case=False)
    assert tokens() == ["[CLS]", "[UNK]", "[SEP]"]
    change("encoder/sentence_bert_config.json", do_lower_case=True)
    assert tokens() == ["[CLS]", "oak", "[SEP]"]
    change("encoder/tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert Tokenizer.from_file("encoder/tokenizer.json").encode("oak").tokens == ["oak"]
    with pytest.raises(InputError, match="special token at each end"):
        tokens()


@pytest.mark.parametrize("tune_layers", [0, 1])
def test_windows_read_the_end_of_a_long_text(tune_layers, config):
    texts, labels = toy.texts(toy.OLD, 15)
    short, late = config | {"max_tokens": 12, "prefix": "my "}, ["the " * 18 + own for own in texts]
    model = jnovelty.train(late, labels, config=short | {"max_windows": 4}, tune_layers=tune_layers)
    model.save("model")
    found = jnovelty.load("model").detect([*late, "oak " * 36, "oak " * 37])
    assert found.nearest[:-2].tolist() == labels
    assert found.truncated.tolist() == [False] * 46 + [True]
    mean = model.embed(["oak " * 7, "tin " * 7]).sum(axis=0)
    np.testing.assert_allclose(
        model.embed(["oak " * 7 + "tin " * 7])[0], mean / np.linalg.norm(mean), atol=1e-5
    )


def test_a_foreign_language_gets_a_warning_that_names_the_preset(model, config):
    texts, labels = toy.texts(toy.OLD, 10)
    chinese = [f"{own[:4]} 我的订单在哪里" for own in texts]
    with pytest.warns(JnoveltyWarning, match="30 of the 30 texts .* --config multilingual"):
        jnovelty.train(chinese, labels, config=config)
    with pytest.warns(JnoveltyWarning, match="10 of the 40 texts .* --config multilingual"):
        model.detect(texts + chinese[:10])


def test_a_setting_that_cannot_apply_gets_a_warning():
    with pytest.warns(JnoveltyWarning, match="do nothing: max_tokens, detectors.ngram_ridge$"):
        config = {"max_tokens": 64, "head": toy.QUICK["head"], "detectors": {"ngram_ridge": 1}}
        jnovelty.train(*toy.blobs(range(2), 10), config=config)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("パスワードを忘れてしまいました", True),
        ("ฉันลืมรหัสผ่าน", True),
        ("🙂 🙂 🙂", False),
        ("my café card", False),
    ],
)
def test_scripts_without_spaces_are_foreign_to_an_english_encoder(text, expected):
    from_hub(TINY)
    encoder = load_encoder(TINY, None, None, None)
    assert encoder.foreign(encoder.read(np.array([text], object))).tolist() == [expected]
