"""Rasa's training data, with the mistakes and the YAML features that real projects have."""

from pathlib import Path

import pytest
import yaml
from test_reading import pairs

from jnovelty import InputError, JnoveltyWarning

TREE = "nlu:\n- intent: tree\n  examples: |\n    - oak\n"
METAL = "- intent: metal\n  examples: |\n    - tin\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))

MISTAKES = {
    "example": (TREE + METAL.replace("examples", "example"), "row 5: .*`examples`.*'example'"),
    "Intent": (TREE + METAL.replace("intent", "Intent"), "row 5: .*`intent`.*'Intent'"),
    "extra dash": (TREE + METAL.replace("  examples", "- examples"), "row 6: .*`intent`"),
    "no dash": (TREE + METAL.replace("- intent", "  intent"), "row 5: .*'intent' comes twice"),
    "no list": (TREE.replace("- intent", "  intent"), "row 2: each item under `nlu:`"),
    "NLU": (TREE + "NLU:\n" + METAL, "row 6: .*under `nlu:`"),
    "no nlu": (METAL, "row 1: .*under `nlu:`"),
    "folded": (TREE.replace("|", ">") + "    - elm\n", r"row 3: YAML joins.*`examples: \|`"),
    "quoted": ('nlu:\n- intent: a\n  examples: "- oak\n    - elm"', "row 3: YAML joins"),
    "huge escape": (TREE + '- intent: "\\UFFFFFFFF"', "row 5: not valid as YAML.*escape"),
    "large escape": (TREE + '- intent: "\\U00110000"', "row 5: not valid as YAML.*escape"),
    "many aliases": (LAUGHS + TREE, "aliases take it past the limit"),
    "endless alias": ("nlu: &all\n- *all\n", "aliases take it past the limit"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_that_would_lose_examples_is_refused(name):
    content, message = MISTAKES[name]
    with pytest.raises(InputError, match=message):
        pairs("nlu.yml", content)


def test_aliases_are_followed():
    content = """
nlu:
- &first
  intent: a
  examples: &block |
    - oak
- intent: b
  examples: *block
- <<: *first
  intent: c
- intent: d
  examples: &list
  - text: tin
- intent: e
  examples: *list
"""
    assert pairs("nlu.yml", content) == list(zip(["oak"] * 3 + ["tin"] * 2, "abcde", strict=True))


def test_other_styles_of_text_that_keep_the_examples_apart():
    examples = ["oak - or elm " * 9 + "🌳", "ash"]
    block = "".join(f"- {example}\n" for example in examples)
    expected = [(example, "tree") for example in examples]
    for style in (None, '"', "'"):
        document = {"nlu": [{"intent": "tree", "examples": block}]}
        for width in range(20, 40):
            content = yaml.dump(document, default_style=style, width=width, allow_unicode=True)
            assert pairs("nlu.yml", content) == expected
    folded = TREE.replace("|", ">") + "\n    - ash\n"
    assert pairs("nlu.yml", folded) == [("oak", "tree"), ("ash", "tree")]
    escaped = 'nlu:\n- intent: tree\n  examples: "- \\ud83c\\udf33"'
    assert pairs("nlu.yml", escaped) == [("🌳", "tree")]


@pytest.mark.parametrize(
    ("example", "text"),
    [
        ("to [Rome](city:Roma (RM)) today", "to Rome today"),
        ('to [Rome]{"entity": "city", "value": "{a}"} # soon', "to Rome # soon"),
        ('to [Rome][{"entity": "a", "value": "[b]"}, {"entity": "c"}]', "to Rome"),
        ("see [1] (note) and [a][b]", "see [1] (note) and [a][b]"),
    ],
)
def test_the_markup_of_entities_goes(example, text):
    assert pairs("nlu.yml", TREE.replace("oak", example)) == [(text, "tree")]


@pytest.mark.parametrize(
    ("more", "texts", "message"),
    [
        ("    a wrapped line\n    - elm\n", ["elm"], "first row 5, left out.*start with `- `"),
        ("- intent: metal\n  examples: |\n", [], "row 5: the intent 'metal' has no examples"),
        ("    - [elm](plant\n", ["[elm](plant"], "first row 5, with an entity's markup"),
    ],
)
def test_what_is_skipped_or_doubtful_gets_a_warning(more, texts, message):
    with pytest.warns(JnoveltyWarning, match=message):
        assert pairs("nlu.yml", TREE + more) == [(text, "tree") for text in ["oak", *texts]]


def test_each_file_of_a_project_is_read_or_named():
    Path("bot/data").mkdir(parents=True)
    Path("bot/data/a.yml").write_text(TREE)
    Path("bot/data/b.YAML").write_text("nlu:\n" + METAL)
    Path("bot/data/old.md").write_text("## intent:fruit\n- pear\n")
    Path("bot/data/old.json").write_text('{"rasa_nlu_data": {}}')
    with pytest.warns(JnoveltyWarning, match=r"left out 2 files.*old\.json.*old\.md"):
        assert pairs("bot") == [("oak", "tree"), ("tin", "metal")]


def test_a_linked_folder_is_read_once():
    Path("common").mkdir()
    Path("common/nlu.yml").write_text(TREE)
    Path("bot/data").mkdir(parents=True)
    for name in ("first", "second"):
        Path("bot/data", name).symlink_to(Path("common").resolve())
    assert pairs("bot") == [("oak", "tree")]
