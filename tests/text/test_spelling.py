"""Typos are mended, and names, real words and code are not."""

import pytest

from jnovelty.text import spelling as spelling_module
from jnovelty.text.spelling import Spelling, spelling_of

COMMON = "money about table print bay want"  # the first quarter of the vocabulary
OTHERS = (
    "left moving transfer card ship watch recognize receive colors widget plugins until martin "
    "proxies check checking favored parcel"
)
ENGLISH = Spelling(tuple(f"{COMMON} {OTHERS}".split()))


def mended(text, spelling=ENGLISH):
    return spelling.mended([text], is_token=lambda word: False)[0]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("trasnfer, transfr, ttransfer or transger?", "transfer, transfer, transfer or transfer?"),
        ("Trasnfer it. Recieve it", "Transfer it. Receive it"),
        ('my (crad) or "crad"!\nTransfr', 'my (card) or "card"!\nTransfer'),
        ("xransfer", "transfer"),
        ("cardd", "card"),
        ("momey, mony", "money, money"),
        ("it\u2019s \u201cmy\u201d card \u2013 so\u2026", 'it\'s "my" card - so...'),
    ],
)
def test_a_typo_is_mended(typed, read):
    assert mended(typed) == read


def test_the_commonest_neighbour_is_taken():
    spelling = spelling_of(f"banner banner banker {number}" for number in range(3))
    assert mended("banxer", spelling) == "banner"


def test_a_token_of_the_encoder_is_no_typo():
    assert ENGLISH.mended(["transfr"], is_token="transfr".__eq__) == ["transfr"]


@pytest.mark.parametrize(
    "text",
    [
        *("pay with Transfr", "ask  Marttin", "eBay", "TransFr", "TRANSFR"),  # capitals
        *(
            "Lyft is late",
            "Shipt is late",
            "Transfex is late",
            "Momey is late",
            "by lyft",
        ),  # names without that cue
        *(
            "abort",
            "mowing",
            "swatch",
            "recognise",
            "colours",
            "flavored",
            "wasnt",
        ),  # in the word list
        *("widgets", "plugin"),  # the plural or singular of a word of the vocabulary
        "proxied",  # another ending
        "checkin",  # a compound
        *("util", "vtable", "printf"),  # terms
        *("a/transfr", "transfr.py", "transfr()", "`transfr`", "transfr1", "a_transfr"),  # code
        *("crd", "trnsfr", "我的卡丢啦"),
    ],
)
def test_a_name_a_real_word_or_code_stays(text):
    assert mended(text) == text


@pytest.mark.parametrize(
    ("word", "typo", "other_ending"),
    [
        ("посылка", "псоылка", "посылку"),
        ("παραγγελία", "παραγελία", "παραγγελίας"),
        ("kleinen", "kelinen", "kleinem"),
    ],
)
def test_with_no_word_list_a_new_letter_is_no_typo(word, typo, other_ending):
    assert mended(f"{typo} {other_ending}", Spelling((word,))) == f"{word} {other_ending}"


def test_the_word_list_is_loaded_only_for_a_word_that_would_be_mended():
    spelling_module._english_words.cache_clear()
    mended("transfer my giraffe to Transfr")
    assert spelling_module._english_words.cache_info().currsize == 0
