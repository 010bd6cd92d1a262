"""The `authorship` preset through train and evaluate: python benchmarks/authorship.py"""

import json
import tempfile

from common import cli, data_file

FIGURES = ("closed_set_accuracy", "auroc", "macro_f1", "false_alarm_rate")


def main() -> None:
    for name, part in (("blogs", "detection"), ("c50", "test")):
        train, test = (str(data_file(f"{name}/{file}.jsonl.gz")) for file in ("train", part))
        with tempfile.TemporaryDirectory() as model:
            _, cost = cli("train", train, "--config", "authorship", "--model", model)
            figures = json.loads(cli("evaluate", test, "--json", "--model", model)[0])
        print(name, cost | {figure: figures[figure] for figure in FIGURES}, flush=True)


if __name__ == "__main__":
    main()
