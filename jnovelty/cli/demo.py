"""`jnovelty demo`."""

import click

from jnovelty.cli import options
from jnovelty.cli.detect import show_detections
from jnovelty.cli.discover import show_groups, summary
from jnovelty.cli.terminal import show, show_table
from jnovelty.core.notices import muted

_ROUNDS, _COUNT = 2, 6


@click.command()
@options.encoder
def demo(encoder: str | None) -> None:
    """Walk through the whole loop on a bundled sample. Saves no model."""
    import numpy as np

    import jnovelty
    from jnovelty.tables import reading, sample

    training, incoming, feedback = (
        reading.rows_of(sample.sample(part)) for part in ("training", "incoming", "feedback")
    )
    unseen = np.isin(incoming.labels, sample.NOVEL_INTENTS)
    # The first message of three known intents, and of every novel one.
    firsts = np.sort(np.unique(incoming.labels, return_index=True)[1])
    shown = incoming.inputs[[*firsts[~unseen[firsts]][:3], *firsts[unseen[firsts]]]]

    def step(title: str, command: str) -> None:
        show()
        click.secho(title, bold=True)
        show(f"   $ jnovelty {command}")

    show("The sample is model-written and model-labelled: it shows the loop, and is no benchmark.")
    step(
        f"1. Train on {len(training.labels)} messages to an online shop, "
        f"of {len(set(training.labels))} intents.",
        "train",
    )
    model = jnovelty.train(training.inputs, training.labels, encoder=encoder)
    show(f"Learned {', '.join(model.classes)}.")

    step(
        f"2. {len(unseen)} new messages arrive, "
        f"and {unseen.sum()} are of intents that it has never seen.",
        "detect",
    )
    show_detections(shown, model.detect(shown))
    show("You choose how many false alarms to bear, and more of them catch more:")
    p_values = model.detect(incoming.inputs).p_value
    for rate in (0.1, 0.25):
        novel = p_values <= rate
        show(
            f"   --false-alarm-rate {rate:.2f} flags {novel[unseen].sum()} of the {unseen.sum()} "
            f"novel messages, and {novel[~unseen].sum()} of the {(~unseen).sum()} known ones."
        )

    step(
        f"3. {len(feedback.labels)} more such messages come in, with no labels. "
        "The flagged ones fall into groups.",
        "discover",
    )
    found = model.discover(feedback.inputs)
    show_groups(found)
    show(summary(found, everything=False))

    step(
        f"4. The model asks for {_ROUNDS * _COUNT} labels, {_COUNT} at a time, "
        "and guesses the rest.",
        "review    # or: ask, accommodate and adapt",
    )
    answers: list[tuple[str, str]] = []
    with muted():  # so small a sample draws warnings
        for _ in range(_ROUNDS):
            rows = model.ask(feedback.inputs, _COUNT).rows
            # The sample's labels stand in for the person.
            texts, labels = feedback.inputs[rows], feedback.labels[rows]
            answers += zip(texts, labels, strict=True)
            model = model.accommodate(texts, labels)
        model = model.adapt(feedback.inputs)
    show_table(["question", "answer"], answers, elastic=0)
    show(f"Learned {', '.join(name for name in model.classes if name not in training.labels)}.")

    step("5. The same new messages again.", "detect")
    show_detections(shown, model.detect(shown))
    right = model.detect(incoming.inputs).prediction == incoming.labels
    show(
        f"Accepted and right: {right[unseen].sum()} of the {unseen.sum()} of new intents, "
        f"{right[~unseen].sum()} of the {(~unseen).sum()} of old ones."
    )
    show()
    show("Now try your own table, with the columns text and label: jnovelty train tickets.csv")
