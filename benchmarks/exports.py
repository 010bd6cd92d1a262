"""Measure how far exports agree with their model on test splits: python benchmarks/exports.py"""

import tempfile
import warnings

import numpy as np
from common import known_classes, table

import jnovelty

FIGURES = "auroc", "macro_f1", "false_alarm_rate"


def main() -> None:
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    for name in ("banking77", "clinc150"):
        train, test = table(f"{name}/train.tsv"), table(f"{name}/test.tsv")
        model = jnovelty.train(*train.of_classes(known_classes(train.labels, seed=0))[:2])
        expected = model.detect(test.inputs)
        with tempfile.TemporaryDirectory() as scratch:
            for kind in ("model", "float32", "int8"):
                if kind != "model":
                    model.export(scratch, int8=kind == "int8")
                subject = model if kind == "model" else jnovelty.Export(scratch)
                found, figures = subject.detect(test.inputs), subject.evaluate(*test[:2])
                alone = [subject.detect([text]).score[0] for text in test.inputs[::20]]
                print(
                    f"{name}, {kind}:",
                    *(f"{figure} {100 * figures[figure]:.2f}," for figure in FIGURES),
                    f"same prediction {np.mean(found.prediction == expected.prediction):.2%},",
                    f"largest gap in a score {np.abs(found.score - expected.score).max():.1g},",
                    f"and from its batch {np.abs(found.score[::20] - alone).max():.1g}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
