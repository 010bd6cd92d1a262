"""Turning the images of a first training into vectors, which is all that a model keeps of them."""

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, fingerprints, labelled
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.convnet import ConvNet
from jnovelty.training import joint


def encode_images(
    rows: Labelled, validation: Labelled | None, config: Config
) -> tuple[Encoder, Labelled, Labelled | None]:
    """Return the encoder for these images, and the training and validation rows as vectors."""
    kind = kinds.named_by(config)
    encoder: Encoder
    if kind.trains_once:
        encoder, rows, validation = _train_joint_network(rows, validation, config)
    else:
        encoder, rows = kind.create(config, rows.inputs), labelled(rows)
    vectors = _as_vectors(encoder, rows)
    return encoder, vectors, None if validation is None else _as_vectors(encoder, validation)


def _as_vectors(encoder: Encoder, rows: Labelled) -> Labelled:
    return rows._replace(inputs=encoder.accept(rows.inputs, rows.source, rows.numbers.tolist()))


def _train_joint_network(
    rows: Labelled, validation: Labelled | None, config: Config
) -> tuple[ConvNet, Labelled, Labelled]:
    """Train the joint model's network. Also return the training and the validation rows.

    Rows with no label serve its autoencoder. The validation rows are cut off first.
    """
    pixels = np.stack(ConvNet({}).all_pixels(rows.inputs, rows.source, rows.numbers))
    copies = fingerprints(pixels)
    order = np.argsort(copies, kind="stable")
    rows, pixels, copies = rows.take(order), pixels[order], copies[order]
    has_label = np.array([bool(label.strip()) for label in rows.labels])
    classes, targets = np.unique(rows.labels[has_label], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{rows.source}: give images of two classes or more, in sub-folders")
    held_out = np.zeros(len(has_label), bool)
    if validation is None:
        chosen = sampling.hold_out(targets, copies[has_label], config.holdout, config.seed)
        if not chosen.any():
            raise InputError(f"{rows.source}: no image can be held out. Give 3 of a class or more")
        held_out = np.isin(copies, copies[has_label][chosen])
        validation = rows.take(held_out & has_label)
    training = has_label & ~held_out
    targets = targets[~held_out[has_label]].astype(np.int32)
    network = joint.trained(pixels[training], targets, pixels[~has_label & ~held_out], config)
    return network, rows.take(training), validation
