"""`jnovelty demo`."""

from typing import TYPE_CHECKING

import click

import jnovelty
from jnovelty.cli import options
from jnovelty.cli.detect import show_detections
from jnovelty.cli.discover import show_groups, summary
from jnovelty.cli.terminal import show, show_table
from jnovelty.core.notices import muted

if TYPE_CHECKING:
    from jnovelty.core.inputs import Inputs, Labelled
    from jnovelty.core.rows import Mask

_ROUNDS = 2  # of asking for labels
_COUNT = 6  # labels in each round


@click.command()
@options.encoder
def demo(encoder: str | None) -> None:
    """Walk through the whole loop on a bundled sample. Saves no model."""
    from jnovelty.core.inputs import among
    from jnovelty.tables import reading, sample

    training = reading.rows_of(sample.sample("training"))
    incoming = reading.rows_of(sample.sample("incoming"))
    feedback = reading.rows_of(sample.sample("feedback"))
    unseen = among(incoming.labels, sample.NOVEL_INTENTS)

    show("The sample is model-written and model-labelled: it shows the loop, and is no benchmark.")
    model = _train(training, encoder)
    _detect(model, incoming, unseen)
    _discover(model, feedback)
    model = _learn(model, feedback, training)
    _detect_again(model, incoming, unseen)
    show()
    show("Now try your own table, with the columns text and label: jnovelty train tickets.csv")


def _announce(title: str, command: str) -> None:
    """Show a step's title, and the command that does the same."""
    show()
    click.secho(title, bold=True)
    show(f"   $ jnovelty {command}")


def _examples(incoming: "Labelled", unseen: "Mask") -> "Inputs":
    """Return the first message of three known intents, and of every novel one."""
    import numpy as np

    firsts = np.sort(np.unique(incoming.labels, return_index=True)[1])
    known = firsts[~unseen[firsts]]
    novel = firsts[unseen[firsts]]
    return incoming.inputs[[*known[:3], *novel]]


def _train(training: "Labelled", encoder: str | None) -> "jnovelty.Model":
    """Train the first model, and show its classes."""
    _announce(
        f"1. Train on {len(training.labels)} messages to an online shop, "
        f"of {len(set(training.labels))} intents.",
        "train",
    )
    model = jnovelty.train(training.inputs, training.labels, encoder=encoder)
    show(f"Learned {', '.join(model.classes)}.")
    return model


def _detect(model: "jnovelty.Model", incoming: "Labelled", unseen: "Mask") -> None:
    """Show a few decisions, and what two false-alarm rates flag."""
    _announce(
        f"2. {len(unseen)} new messages arrive, "
        f"and {unseen.sum()} are of intents that it has never seen.",
        "detect",
    )
    examples = _examples(incoming, unseen)
    show_detections(examples, model.detect(examples))
    show("You choose how many false alarms to bear, and more of them catch more:")
    p_values = model.detect(incoming.inputs).p_value
    for rate in (0.1, 0.25):
        novel = p_values <= rate
        show(
            f"   --false-alarm-rate {rate:.2f} flags {novel[unseen].sum()} of the {unseen.sum()} "
            f"novel messages, and {novel[~unseen].sum()} of the {(~unseen).sum()} known ones."
        )


def _discover(model: "jnovelty.Model", feedback: "Labelled") -> None:
    """Show the groups of the flagged messages."""
    _announce(
        f"3. {len(feedback.labels)} more such messages come in, with no labels. "
        "The flagged ones fall into groups.",
        "discover",
    )
    discovery = model.discover(feedback.inputs)
    show_groups(discovery)
    show(summary(discovery, everything=False))


def _learn(model: "jnovelty.Model", feedback: "Labelled", training: "Labelled") -> "jnovelty.Model":
    """Answer the model's questions, and return the model that has learned from them."""
    _announce(
        f"4. The model asks for {_ROUNDS * _COUNT} labels, {_COUNT} at a time, "
        "and guesses the rest.",
        "review    # or: ask, accommodate and adapt",
    )
    answers: list[tuple[str, str]] = []
    with muted():  # so small a sample draws warnings
        for _ in range(_ROUNDS):
            rows = model.ask(feedback.inputs, _COUNT).rows
            texts = feedback.inputs[rows]
            labels = feedback.labels[rows]  # the sample's labels stand in for the person
            answers += zip(texts, labels, strict=True)
            model = model.accommodate(texts, labels)
        model = model.adapt(feedback.inputs)
    show_table(["question", "answer"], answers, elastic=0)
    show(f"Learned {', '.join(name for name in model.classes if name not in training.labels)}.")
    return model


def _detect_again(model: "jnovelty.Model", incoming: "Labelled", unseen: "Mask") -> None:
    """Show the new model's decisions on the same messages."""
    _announce("5. The same new messages again.", "detect")
    examples = _examples(incoming, unseen)
    show_detections(examples, model.detect(examples))
    right = model.detect(incoming.inputs).prediction == incoming.labels
    show(
        f"Accepted and right: {right[unseen].sum()} of the {unseen.sum()} of new intents, "
        f"{right[~unseen].sum()} of the {(~unseen).sum()} of old ones."
    )
