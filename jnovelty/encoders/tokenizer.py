"""Read a checkpoint's tokenizer, and set it up as transformers would."""

import os
from typing import Any

from tokenizers import Tokenizer, normalizers, processors

from jnovelty.encoders.families import require
from jnovelty.encoders.hub import Folder

# tokenizer_config.json's names for the settings of BERT's normalizer, with the normalizer's own.
_NORMALIZER_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def load_tokenizer(
    files: Folder, settings: dict[str, Any], lower_case: bool, vocabulary: int
) -> Tokenizer:
    """Return the checkpoint's tokenizer, with no padding and no truncation.

    `settings` are those of tokenizer_config.json. Raises ValueError if the tokenizer does not suit
    a network that has `vocabulary` tokens.
    """
    require(settings, {"truncation_side": ("right",)})
    tokenizer = _read_tokenizer(files)
    if tokenizer.get_vocab_size() > vocabulary:
        raise ValueError(
            f"its tokenizer has {tokenizer.get_vocab_size():,} tokens, but its weights "
            f"have {vocabulary:,}. Use the tokenizer that belongs to the weights"
        )
    # transformers takes a tokenizer of no particular class as it is, and rebuilds the others.
    if not settings.get("tokenizer_class", "").startswith(("PreTrained", "Tokenizers")):
        _apply_settings(tokenizer, settings)
    if lower_case:
        steps = [normalizers.Lowercase()]
        if tokenizer.normalizer is not None:
            steps.append(tokenizer.normalizer)
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    _check_special_tokens(tokenizer)
    return tokenizer


def _read_tokenizer(files: Folder) -> Tokenizer:
    """Read tokenizer.json, or build BERT's tokenizer from an older checkpoint's vocab.txt."""
    if files.find("tokenizer.json") or not files.find("vocab.txt"):
        return Tokenizer.from_buffer(files.existing("tokenizer.json").read_bytes())
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # "PyTorch was not found"
    from transformers import BertTokenizer  # takes seconds, so only older checkpoints pay

    files.find("special_tokens_map.json")  # fetches it into the folder, if the hub has it
    return BertTokenizer.from_pretrained(files.path, local_files_only=True).backend_tokenizer


def _apply_settings(tokenizer: Tokenizer, settings: dict[str, Any]) -> None:
    """Change the tokenizer as transformers does when it rebuilds one from its settings."""
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key, attribute in _NORMALIZER_SETTINGS.items():
            if key in settings:
                setattr(tokenizer.normalizer, attribute, settings[key])
        cls_id = tokenizer.token_to_id("[CLS]")
        sep_id = tokenizer.token_to_id("[SEP]")
        if tokenizer.post_processor is None and cls_id is not None and sep_id is not None:
            processor = processors.BertProcessing(("[SEP]", sep_id), ("[CLS]", cls_id))
            tokenizer.post_processor = processor
    if "add_prefix_space" in settings and hasattr(tokenizer.pre_tokenizer, "add_prefix_space"):
        tokenizer.pre_tokenizer.add_prefix_space = bool(settings["add_prefix_space"])


def _check_special_tokens(tokenizer: Tokenizer) -> None:
    """Raise ValueError unless the tokenizer adds exactly one token at each end of a text."""
    sequence_ids = tokenizer.encode(tokenizer.id_to_token(0)).sequence_ids
    added = [index for index, sequence in enumerate(sequence_ids) if sequence is None]
    if added != [0, len(sequence_ids) - 1]:
        raise ValueError(
            "its tokenizer does not put one special token at each end of a text, as [CLS] and "
            "[SEP]. Give it such a post-processor, or choose another checkpoint"
        )
