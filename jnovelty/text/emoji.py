"""Read emoji: beside words they are decoration, and alone they are the message.

Most tokenizers have no token for an emoji, and WordPiece gives up on the whole word that one
touches. Names come from `unicodedata`, where they never change, so a saved model keeps its answers.
"""

import unicodedata
from collections.abc import Callable, Iterable

import regex

# The signs of copyright and trade marks are emoji only with the selector that draws them so.
# Plain check marks and crosses are not emoji to Unicode, but people use them as such.
_PICTURE = r"(?:(?![©®™](?!\ufe0f))[\p{Extended_Pictographic}\p{Emoji_Modifier}✓✗✘])"
# Skin tones, variation selectors, and the tags that spell a region's flag.
_MODIFIERS = r"[\p{Emoji_Modifier}\ufe0e\ufe0f\U000e0020-\U000e007f]{0,8}+"
_FLAG = r"\p{Regional_Indicator}{1,2}"
# Pictures with zero-width joiners between them are one emoji.
_JOINED = rf"(?:\u200d{_PICTURE}?{_MODIFIERS}){{0,4}}+"
_EMOJI = regex.compile(rf"(?:{_FLAG}|{_PICTURE}){_MODIFIERS}{_JOINED}")
# What makes a keycap of the digit, # or * before it, and the place where a keycap touches a word.
_KEYCAP = regex.compile(r"(?<=[0-9#*])\ufe0f?\u20e3")
_KEYCAP_EDGE = regex.compile(r"(?<=\p{L})(?=[0-9#*]\ufe0f?\u20e3)|(?<=\u20e3)(?=\p{L})")
# What makes only a variant of an emoji: a joined sign of gender, a modifier, or the joiner itself.
_VARIANT = regex.compile(r"\u200d[♀♂]?|(?<=.)\p{Emoji_Modifier}|[\ufe0e\ufe0f]")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}'\u2019]*+")
# The emoji that say no, and so can turn the meaning of a few words.
_REFUSALS = frozenset("👎❌❎✖✗✘🚫⛔🙅")
# The most words whose meaning a refusal turns. Beside more, it is a comment on a request.
_MOST_TURNED_WORDS = 2
# The most different emoji that are read of a text with no word. Each costs a call of a tokenizer.
_MOST_EMOJI = 32
# No space is left before these marks where an emoji is taken out.
_CLOSING_MARKS = ".,;:!?)"


def with_emoji_read(text: str, knows: Callable[[str], bool]) -> str:
    """Return a text with its emoji dropped, or in a form that the encoder can read.

    A text with no word becomes its different emoji. Beside words they are dropped, except for a
    refusal beside one or two, so that "great 👎" is not "great 👍". An emoji that stays is named,
    unless the tokenizer `knows` it.
    """
    if text.isascii():
        return text
    if "\u20e3" in text:
        text = _KEYCAP.sub("", _KEYCAP_EDGE.sub(" ", text))
    found = dict.fromkeys(_EMOJI.findall(text))
    if not found:
        return text
    kept = list(dict.fromkeys(_VARIANT.sub("", emoji) for emoji in found))
    rest = _joined(_EMOJI.split(text))
    word_count = len(_WORD.findall(rest))
    if word_count > _MOST_TURNED_WORDS:
        return rest
    if word_count:
        refusals = [emoji for emoji in kept if emoji in _REFUSALS]
        return " ".join([rest, *(_readable(emoji, knows) for emoji in refusals)])
    return " ".join(_readable(emoji, knows) for emoji in kept[:_MOST_EMOJI])


def _joined(pieces: Iterable[str]) -> str:
    """Join what lay between emoji as if they had never been typed, with or without spaces."""
    joined: list[str] = []
    for spaced in pieces:
        piece = spaced.strip(" ")
        if not piece:
            continue
        is_apart = not joined or joined[-1][-1].isspace() or piece[0].isspace()
        if not is_apart and piece[0] not in _CLOSING_MARKS:
            joined.append(" ")
        joined.append(piece)
    return "".join(joined)


def _readable(emoji: str, knows: Callable[[str], bool]) -> str:
    """Return an emoji itself if the tokenizer knows all its characters, or else its name."""
    if all(knows(character) for character in emoji):
        return emoji
    letters = "".join(_flag_letter(character) for character in emoji)
    if letters:
        return f"flag {letters}"
    # Python has no name for an emoji that is newer than itself.
    names = [unicodedata.name(character, f"emoji {ord(character):x}") for character in emoji]
    return " ".join(names).lower()


def _flag_letter(character: str) -> str:
    """Return the letter of a flag's code that a character stands for, or "" if there is none."""
    name = unicodedata.name(character, "")
    is_letter = name.startswith(("REGIONAL INDICATOR", "TAG LATIN"))
    return name[-1].lower() if is_letter else ""
