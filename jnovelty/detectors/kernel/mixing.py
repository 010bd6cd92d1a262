"""Choosing how much tokens and n-grams count in `kernel`, by leaving training rows out.

A mix is judged as the model will be used. A row that is left out plays a known text, and a row
whose whole class is left out plays a novel one. One inverse gives both, in closed form.
"""

import hashlib

import numpy as np
from jaxtyping import Float, Int

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.inputs import BETWEEN_COLUMNS, fingerprints
from jnovelty.core.predictions import Outputs
from jnovelty.core.rows import Keys
from jnovelty.detectors import terms
from jnovelty.detectors.examples import ChosenMix, Examples, KernelCache, Mix
from jnovelty.detectors.kernel import lexical, ridge
from jnovelty.detectors.kernel.points import Points, gram, scaling

# The candidates, in units of the config's `kernel_token_share`. The first reads no n-grams.
MIXES = (
    Mix(tokens=1, text=0, subject=0),
    Mix(tokens=0.5, text=0.5, subject=0),
    Mix(tokens=0.5, text=1, subject=0),
    Mix(tokens=0.5, text=3, subject=0),
    Mix(tokens=0.5, text=1, subject=1),
    Mix(tokens=0.5, text=3, subject=2),
    Mix(tokens=0.5, text=6, subject=2),
)
_FOR_TAGS = Mix(tokens=0.5, text=3, subject=2)
_MOST_ROWS = 1_000  # on which the candidates are compared
_CLASS_ROWS = 50  # that a class gives in one turn, so that the sample's classes are not thin
_FEW_ROWS = (5, 10)  # a class, at which terms count half, and in full. Chosen on validation texts
# N-grams cost time and flatter left-out rows a little, so they must raise the merit by this much.
_LEAST_GAIN = 0.004


def choose(examples: Examples, config: DetectorConfig) -> Mix:
    """Return the best mix for the examples' `choosing` rows, from the cache if it is of those."""
    if not config.kernel_characters:
        labels = examples.labels[_sample(examples)]
        return MIXES[0]._replace(tokens=for_class_sizes(config, labels).kernel_token_share)
    if examples.are_tags:  # no class can be left out of texts that share their labels
        has_subjects = any(BETWEEN_COLUMNS in text for text in examples.features.texts)
        mix = _FOR_TAGS if has_subjects else _FOR_TAGS._replace(subject=0)
        return Mix(*(config.kernel_token_share * share for share in mix))
    sample = examples.take(_sample(examples))
    config = for_class_sizes(config, sample.labels)
    cache = examples.cache or KernelCache()
    digest = _digest(sample, config)
    chosen = cache.mix
    if chosen is None or chosen.digest != digest:
        chosen = cache.mix = ChosenMix(digest, _best(sample, config))
    return Mix(*(config.kernel_token_share * share for share in chosen.mix))


def for_class_sizes(config: DetectorConfig, labels: sampling.Labels) -> DetectorConfig:
    """Lower the terms' share where classes have so few rows that most of their words are unseen."""
    size = sampling.typical_size(labels) if len(labels) else np.inf
    share = config.kernel_token_share * float(np.interp(size, _FEW_ROWS, (0.5, 1)))
    return config.model_copy(update={"kernel_token_share": share})


def _sample(examples: Examples) -> Int[np.ndarray, " sample"]:
    """Draw distinct rows by their hashes, so that neither their order nor a class's name counts."""
    eligible = examples.labels >= 0
    if examples.choosing is not None:
        eligible &= examples.choosing
    rows = np.flatnonzero(eligible)
    rows = rows[np.unique(examples.copies[rows], return_index=True)[1]]
    classes = _first_with_same_key(examples.labels[rows])
    turns = sampling.rank_in_class(classes, np.arange(len(rows), dtype=float)) // _CLASS_ROWS
    return rows[np.lexsort((classes, turns))[:_MOST_ROWS]]


def _first_with_same_key(keys: Keys | sampling.Labels) -> Int[np.ndarray, " rows"]:
    """Replace each row's key by the number of the first row that has it."""
    _, first_rows, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[key_of_row]


def _digest(sample: Examples, config: DetectorConfig) -> bytes:
    """Hash all that the choice depends on."""
    hashed = hashlib.sha256(config.model_dump_json().encode())
    for array in (
        sample.features.embeddings,
        sample.copies,
        fingerprints(sample.features.texts),
        _first_with_same_key(sample.labels),
        _first_with_same_key(sample.duplicates),
    ):
        hashed.update(array.tobytes())
    return hashed.digest()


def _best(sample: Examples, config: DetectorConfig) -> Mix:
    """Return the candidate of the highest merit, or the first unless that is clearly higher."""
    _, labels = np.unique(_first_with_same_key(sample.labels), return_inverse=True)
    if labels.max(initial=0) == 0:  # no class could play a novel one
        return MIXES[0]
    has_subjects = any(BETWEEN_COLUMNS in text for text in sample.features.texts)
    candidates = [mix for mix in MIXES if has_subjects or not mix.subject]

    sizes = sampling.relative_sizes(labels, sample.copies)
    targets = np.eye(labels.max() + 1)[labels] * ridge.boosted_targets(sizes)[:, None]
    gaussian, by_kind = _kernels(sample, int(labels.max()) + 1, has_subjects, config)
    merits = []
    for mix in candidates:
        system = gaussian + np.tensordot(config.kernel_token_share * np.array(mix), by_kind, 1)
        system[np.diag_indices_from(system)] += config.kernel_ridge * sizes
        merits.append(_merit(system, targets, labels, sample.duplicates))
    best = int(np.argmax(merits))
    least_gain = max(_LEAST_GAIN, 1 / len(labels))
    return candidates[best if merits[best] - merits[0] > least_gain else 0]


def _kernels(
    sample: Examples, classes: int, has_subjects: bool, config: DetectorConfig
) -> tuple[ridge.Square, Float[np.ndarray, "3 rows rows"]]:
    """Return the Gaussian's matrix, and that of each field of `Mix` at the share 1."""
    embeddings = sample.features.embeddings.astype(float)
    centre, scale = scaling(embeddings, config.kernel_gamma)
    everything = Mix(tokens=1, text=1, subject=int(has_subjects))
    all_rows = np.ones(len(embeddings), bool)
    found = lexical.find_terms(sample.features, all_rows, all_rows, classes, everything)
    by_kind = []
    for shares in np.eye(len(everything)):
        bags = found.bags(Mix(*shares)).astype(np.float32)
        by_kind.append(terms.products(bags, bags))
    points = Points((embeddings - centre) * scale, found.token_bags[:, :0])
    return gram(points, points), np.array(by_kind, float)


def _merit(
    system: ridge.Square, targets: Outputs, labels: sampling.Labels, duplicates: Keys
) -> float:
    """Return how often a known row gets its class, and a higher output than a novel row does.

    That is the area under the open-set classification rate's curve. It destroys `system`.
    """
    root = ridge.inverse_root_in_place(ridge.cholesky_in_place(system))
    weights = root @ (root.T @ targets)

    def left_out(keys: Keys) -> Outputs:
        outputs = np.empty_like(targets)
        for rows, batch_outputs in ridge.left_out_exactly(root, weights, targets, keys):
            outputs[rows] = batch_outputs
        return outputs

    known = left_out(duplicates)
    novel = left_out(labels.astype(np.uint64))
    novel_below = np.searchsorted(np.sort(novel.max(axis=1)), known.max(axis=1)) / len(labels)
    return float(np.mean(novel_below * (known.argmax(axis=1) == labels)))
