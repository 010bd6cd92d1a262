"""The encoder of a new model of images."""

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, fingerprints, labelled
from jnovelty.encoders.clip import Clip
from jnovelty.encoders.clip_checkpoint import load_clip
from jnovelty.encoders.convnet import ConvNet
from jnovelty.training import joint


def prepared(
    rows: Labelled, validation: Labelled | None, config: Config
) -> tuple[Clip | ConvNet, Labelled, Labelled | None]:
    """The encoder for these images, and the training and validation rows as vectors."""
    encoder: Clip | ConvNet
    if config.network == "clip":
        encoder, rows = load_clip(config.encoder, config.precision), labelled(rows)
    else:
        encoder, rows, validation = _joint(rows, validation, config)

    def as_vectors(own: Labelled) -> Labelled:
        return own._replace(inputs=encoder.accept(own.inputs, own.source, own.numbers.tolist()))

    return encoder, as_vectors(rows), validation and as_vectors(validation)


def _joint(
    rows: Labelled, validation: Labelled | None, config: Config
) -> tuple[ConvNet, Labelled, Labelled]:
    """Rows with no label serve the autoencoder. The validation rows are cut off first."""
    pixels = np.stack(ConvNet({}).all_pixels(rows.inputs, rows.source, rows.numbers))
    order = np.argsort(copies := fingerprints(pixels), kind="stable")
    rows, pixels, copies = rows.take(order), pixels[order], copies[order]
    named = np.array([bool(label.strip()) for label in rows.labels])
    classes, labels = np.unique(rows.labels[named], return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{rows.source}: give images of two classes or more, in sub-folders")
    held = np.zeros(len(named), bool)
    if validation is None:
        chosen = sampling.hold_out(labels, copies[named], config.holdout, config.seed)
        if not chosen.any():
            raise InputError(f"{rows.source}: no image can be held out. Give 3 of a class or more")
        held = np.isin(copies, copies[named][chosen])
        validation = rows.take(held & named)
    network = joint.trained(
        pixels[named & ~held], labels[~held[named]].astype(np.int32), pixels[~named & ~held], config
    )
    return network, rows.take(named & ~held), validation
