"""Tell whether texts are mostly in other languages than English.

Code, jargon, names and typos are in no English word list either, so unknown words prove nothing.
What counts is a sign of another language: its script, its accents or its commonest words.
"""

import random
import unicodedata
from collections.abc import Sequence

from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.text.html import visible_text

# The most texts that are looked at.
_SAMPLE_TEXTS = 300
# The most characters that are read of each.
_SAMPLE_CHARACTERS = 500
# The least share of a text's letters that must be of another script. Commands and brand names are
# in Latin letters everywhere, and one Chinese sign stands for several.
_MIN_SCRIPT_SHARE = 0.25
# The least share of a text's words that must be signs of another language.
_MIN_WORD_SHARE = 0.1
# The least share of the texts that must show another language. Many short ones show none.
_MIN_TEXT_SHARE = 1 / 3
# The fewest different signs in all, so that one word such as "café" decides nothing.
_MIN_SIGNS = 4

_PUNCTUATION = ".,;:!?\"'()¿¡«»\u201c\u201d\u201e"
_ENGLISH = (
    "about and any are at be been but by can can't cannot could did does doesn't don't from get "
    "has have how i'm if it it's my need not of or please should that the there they this want "
    "what when where which who why with would you your"
)
# Common words of the languages in Latin letters that the multilingual encoder reads. None is
# common in English, and a word with an accent needs no place here.
_COMMON_WORDS = {
    "Albanian": "dhe nga nuk nje mund duhet kam dua tek",
    "Catalan": "amb els aquest aquesta meu meva vull puc dels",
    "Croatian, Slovene": "je nije sam za od ili kako moj moja mogu nisam lahko ali zakaj kje ni",
    "Czech, Slovak": "jak jsem nebo kde chci pro nelze ako som alebo chcem nie sa",
    "Danish, Norwegian": "jeg ikke og til det er af av kan har hvordan hvor hvad hva mit ved",
    "Dutch": "het een ik niet mijn voor van naar hoe kan wil geen zijn wordt waar deze bij",
    "Estonian": "ei ja kas minu kuidas ole ning kui saa mis",
    "Finnish": "ei ja ole miten minun voi voin haluan kun onko tai ovat miksi olen",
    "French": "le la les un une des du je est pas pour mon ma mes vous avec dans sur que qui ne "
    "et au ce cette il j'ai c'est quel quelle",
    "German": "der das den dem ein eine einen ich ist nicht und mein meine meinen mir mich wie "
    "bitte auf zu von mit es wird kann habe sie im zum zur aus bei nach heute alle werden",
    "Hungarian": "az egy nem hogy vagy meg nincs hogyan kell ez lehet",
    "Indonesian, Malay": "saya yang tidak untuk dengan ini itu bisa dari dan di ke apa ada "
    "bagaimana boleh dapat sudah belum",
    "Italian": "il di che non per una del della sono mio mia posso vorrei con gli nel si mi ho",
    "Latvian, Lithuanian": "ir nav ar lai vai mano kaip yra su kur uz",
    "Polish": "nie jest jak czy na dla moje mam przez jestem lub",
    "Portuguese": "de que para uma um com meu minha como eu em da foi quero posso ao por",
    "Romanian": "nu este pentru cu sau cum mea meu vreau sunt pe",
    "Spanish": "de el la los las que en una por para con mi se del como puedo quiero tengo",
    "Swedish": "jag inte och att det ett hur mitt vill som har kan",
    "Turkish": "bir ve bu ile ne var yok benim istiyorum neden veya",
}
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
_OTHER_WORDS = frozenset(" ".join(_COMMON_WORDS.values()).split())


def is_mostly_not_english(texts: Sequence[str]) -> bool:
    """Tell from a sample whether more texts show another language than show English."""
    rows = random.Random(0).sample(range(len(texts)), min(len(texts), _SAMPLE_TEXTS))
    english_texts = 0
    other_texts = 0
    all_signs: set[str] = set()
    for row in rows:
        words = _words(texts[row])
        english_words = sum(word.lower() in _ENGLISH_WORDS for word in words)
        signs = _words_of_other_scripts(words)
        if not signs:
            signs = [word for word in words if _is_of_other_language(word)]
            if len(signs) <= english_words or len(signs) < _MIN_WORD_SHARE * len(words):
                signs = []
        if signs:
            other_texts += 1
            all_signs.update(sign.lower() for sign in signs)
        elif english_words:
            english_texts += 1
    has_enough_signs = len(all_signs) >= _MIN_SIGNS and other_texts >= _MIN_TEXT_SHARE * len(rows)
    return has_enough_signs and other_texts > english_texts


def _words(text: str) -> list[str]:
    """Return a text's first words, as written. A path, an address or an id stays in one piece."""
    visible = " ".join(visible_text(column) for column in text.split(BETWEEN_COLUMNS))
    start = unicodedata.normalize("NFKC", visible[:_SAMPLE_CHARACTERS]).replace("\u2019", "'")
    return [word.strip(_PUNCTUATION) for word in start.split()]


def _words_of_other_scripts(words: list[str]) -> list[str]:
    """Return the words that are not in Latin letters, if they are much of the text."""
    found = []
    other_letters = 0
    for word in words:
        count = sum(map(_is_letter_of_other_script, word))
        if count > 1:  # one alone may be a symbol, as in a formula or a smiley
            found.append(word)
            other_letters += count
    letters = sum(character.isalpha() for word in words for character in word)
    return found if other_letters >= _MIN_SCRIPT_SHARE * letters else []


def _is_letter_of_other_script(character: str) -> bool:
    if character.isascii() or not character.isalpha():
        return False
    return "LATIN" not in unicodedata.name(character, "")


def _is_of_other_language(word: str) -> bool:
    """Tell whether a word is common in another language or has an accent, and is no name."""
    if not word.islower():
        return False
    return word in _OTHER_WORDS or (word.isalpha() and not word.isascii())
