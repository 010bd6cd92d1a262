"""Kills, full disks and rival processes."""

import shutil
import signal
from pathlib import Path

import pytest
import toy
from helpers import contents, python, refused, reported, run, slow_except, start, write_csv

import jnovelty
from jnovelty.store import folder, row_blocks
from jnovelty.store.pointer import holds_model

INTERRUPTED = Path(__file__).parents[1].joinpath("interrupted.py")
TRAIN = ["train", "test.csv", "--config", "quick.yaml"]
COMMANDS = {
    "train": [*TRAIN, "--overwrite"],
    "accommodate": ["accommodate", "new.csv"],
    "forget": ["forget", "fruit", "--purge"],
}


def classes(path):
    model = jnovelty.load(path)
    assert model.detect(["iron zinc gold"]).nearest.tolist() == ["metal"]
    return model.classes


@pytest.mark.parametrize("name", slow_except(["forget"], COMMANDS))
def test_a_kill_at_any_moment_leaves_a_whole_model(name, saved):
    shutil.copytree(saved, "before")
    python(INTERRUPTED, "snapshot", *COMMANDS[name])
    old, new = classes("before"), classes(saved)
    snapshots = {int(path.name[-3:]): classes(path) for path in sorted(Path().glob("snapshot-*"))}
    assert len(snapshots) > 10
    assert set(snapshots.values()) == {old, new}

    switch = min(number for number, found in snapshots.items() if found == new)
    for moment in (switch - 6, switch - 1, switch):
        shutil.rmtree(saved)
        shutil.copytree("before", saved)
        with start(INTERRUPTED, moment, *COMMANDS[name]) as process:
            process.communicate()
        assert process.returncode == -signal.SIGKILL
        assert classes(saved) == snapshots[moment]
        run("accommodate", "new.csv")  # no stale lock, and the leftovers go
        kept = reported("info")["versions"]
        assert sorted(int(path.name) for path in (saved / "versions").iterdir()) == kept


@pytest.mark.slow
def test_after_a_kill_the_first_training_can_be_run_again(files, model):
    python(INTERRUPTED, "snapshot", *TRAIN)
    unfinished = [path for path in Path().glob("snapshot-*") if not holds_model(path)]
    assert len(unfinished) > 10
    for path in unfinished:
        model.save(path)
        assert classes(path) == model.classes


@pytest.mark.parametrize("largest_file", [200, 10_000])
@pytest.mark.slow
def test_a_full_disk_loses_nothing(saved, largest_file):
    before = contents(saved).keys()
    limited = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({largest_file},) * 2); "
        "import jnovelty, toy\n"
        "model = jnovelty.load('jnovelty-model').accommodate(*toy.texts(['tree'], 5))\n"
        "try: model.save('jnovelty-model')\n"
        "except OSError: print('refused')"
    )
    assert python("-B", "-c", limited) == "refused\n"
    assert classes(saved) == tuple(toy.OLD)
    assert contents(saved).keys() == before


def test_no_room_for_the_weights_is_one_message(saved, monkeypatch):
    full = shutil.disk_usage(saved)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    assert "jnovelty-model/weights: No space left" in refused("accommodate", "new.csv")
    assert classes(saved) == tuple(toy.OLD)


def test_two_writers_both_land(saved):
    write_csv("birds.csv", *toy.texts(["bird"], 5))
    with folder.writing(saved):
        writers = [
            start("-m", "jnovelty", "accommodate", name) for name in ("new.csv", "birds.csv")
        ]
        for writer in writers:
            assert "waiting for another process" in writer.stderr.readline()
        assert classes(saved) == tuple(toy.OLD)  # a reader does not wait
    for writer in writers:
        assert writer.communicate()[1] == ""
        assert writer.returncode == 0
    assert set(classes(saved)) == {*toy.OLD, "tree", "bird"}


def test_saving_over_someone_elses_change_is_refused(saved):
    mine, theirs = (
        jnovelty.load(saved).accommodate(*toy.texts([name], 5)) for name in ("tree", "bird")
    )
    theirs.save(saved)
    with pytest.raises(jnovelty.ModelError, match="a later change"):
        mine.save(saved)
    assert classes(saved)[-1] == "bird"
    mine.save(saved, overwrite=True)
    assert classes(saved)[-1] == "tree"


def test_a_reader_whose_version_is_deleted_gets_the_new_one(saved, model, monkeypatch):
    original, smaller = row_blocks.read, model.forget(["fruit"], purge=True)

    def overtaken(*arguments):
        monkeypatch.setattr(row_blocks, "read", original)
        smaller.save(saved)
        return original(*arguments)

    monkeypatch.setattr(row_blocks, "read", overtaken)
    assert classes(saved) == ("metal", "sport")
