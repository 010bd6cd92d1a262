"""The preset `tuned`: beside SetFit on five texts a class, and when it is taught ten more classes.

python benchmarks/tuned.py setfit banking77 clinc150
python benchmarks/tuned.py added banking77
"""

import tempfile
import time
import warnings
from collections.abc import Callable

import click
import numpy as np
from common import known_classes, table

import jnovelty
from jnovelty.core import sampling
from jnovelty.core.config import load_config
from jnovelty.core.inputs import Inputs, Labelled

Classify = Callable[[Inputs], np.ndarray]

PAIRS_PER_TEXT = 20  # of each kind, as in SetFit's paper. The library's default is all pairs
NEW_CLASSES = 10
TEXTS_PER_NEW_CLASS = 10


def train_ours(rows: Labelled) -> Classify:
    model = jnovelty.train(rows.inputs, rows.labels, config="tuned")
    return lambda texts: model.detect(texts).nearest


def train_setfit(rows: Labelled) -> Classify:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    name, revision = load_config("tuned").encoder.split("@")
    model = SetFitModel.from_pretrained(name, revision=revision)
    names, numbers = np.unique(rows.labels, return_inverse=True)
    data = Dataset.from_dict({"text": rows.inputs.tolist(), "label": numbers.tolist()})
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder, num_iterations=PAIRS_PER_TEXT, save_strategy="no", report_to="none"
        )
        Trainer(model, arguments, train_dataset=data).train()
    return lambda texts: names[np.asarray(model.predict(texts.tolist()))]


def accuracy(classify: Classify, test: Labelled) -> float:
    return 100 * float(np.mean(classify(test.inputs) == test.labels))


@click.group(help=__doc__)
def main() -> None:
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)


@main.command()
@click.argument("sets", nargs=-1, required=True)
def setfit(sets: tuple[str, ...]) -> None:
    """Train each system on a fixed 5-shot set, loading its encoder included."""
    import setfit  # noqa: F401  so that importing it is not timed

    for name in sets:
        rows = table(f"few-shot/{name}-5.jsonl")
        test = table(f"{name}/test.tsv").of_classes(rows.labels)
        seconds = {}
        for system, train in {"tuned": train_ours, "SetFit": train_setfit}.items():
            started = time.perf_counter()
            classify = train(rows)
            seconds[system] = time.perf_counter() - started
            print(f"{name}, {system}: {accuracy(classify, test):.1f}% in {seconds[system]:.0f} s")
        print(f"{name}: tuned takes {seconds['tuned'] / seconds['SetFit']:.2f} of SetFit's time")


@main.command()
@click.argument("sets", nargs=-1, required=True)
@click.option("--split", default="test", help="Give dev to choose settings.")
@click.option("--shots", default=10_000, help="The most training texts of each old class.")
def added(sets: tuple[str, ...], split: str, shots: int) -> None:
    """Train on half of the classes, and add ten of ten texts each by every strategy."""
    for name in sets:
        rows, test = table(f"{name}/train.tsv"), table(f"{name}/{split}.tsv")
        priority = np.random.default_rng(0).random(len(rows.labels))
        turns = sampling.rank_in_class(np.unique_inverse(rows.labels)[1], priority)
        old = known_classes(rows.labels, seed=0)
        new = known_classes(rows.labels, seed=0, share=1)[len(old) :][:NEW_CLASSES]
        training = rows.take(turns < shots).of_classes(old)
        feedback = rows.take(turns < TEXTS_PER_NEW_CLASS).of_classes(new)

        model = jnovelty.train(training.inputs, training.labels, config="tuned")
        models = {"before": model}
        for strategy in ("instant", "sampled"):
            models[strategy] = model.accommodate(
                feedback.inputs, feedback.labels, strategy=strategy
            )
        test = test.of_classes([*old, *new])
        is_old = np.isin(test.labels, old)
        for stage, taught in models.items():
            found = taught.detect(test.inputs)
            is_right = found.nearest == test.labels
            print(
                f"{name}, {stage}: old classes {is_right[is_old].mean():.1%}, "
                f"new {is_right[~is_old].mean():.1%}, "
                f"false alarms on the old {found.novel[is_old].mean():.1%}"
            )


if __name__ == "__main__":
    main()
