"""`benchmark few-shot`."""

import json
from pathlib import Path

import numpy as np
import toy
from helpers import refused, run, write_csv

import jnovelty


def test_it_measures_as_a_user_would(files, config):
    Path("banking77").mkdir()
    write_csv("banking77/train.csv", *toy.mixed(toy.OLD, 40))
    texts, labels = toy.mixed([*toy.OLD, "tree"], 20, seed=1)
    write_csv("banking77/test.csv", texts, labels)
    shots = toy.mixed(toy.OLD, 5, seed=2)
    command = ["benchmark", "few-shot", "banking77", "--config", "quick.yaml", "--seed", "0"]

    shown = run(*command, "--examples", write_csv("shots.csv", *shots)).stdout
    assert "84.0" in shown  # the published figure
    [figures] = json.loads(Path("few-shot-results/results.json").read_text())["runs"]
    found = jnovelty.train(*shots, config=config, clean="none", mend_typos=False).detect(texts)
    assert figures["accuracy"] == np.mean((found.nearest == labels)[:60])
    assert figures["false_alarm_rate"] == found.novel[:60].mean()
    assert figures["auroc"] == jnovelty.auroc(np.arange(80) >= 60, found.score)

    drawn = json.loads(run(*command, "--shots", "3", "--traffic", "--json").stdout)
    assert (drawn["shots"], drawn["fixed_examples"], drawn["traffic"]) == (3, False, True)
    assert "Leave out --shots" in refused(*command, "--shots", "3", "--examples", "shots.csv")
