import json
import os
import signal
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from graphc.fitting.training import Training
from graphc.sweeping.choices import parse_grid
from graphc_runtime.data import Fold, InputSignature, OutputSignature, Signature, prepare
from support.commands import graphc
from support.models import bits, blobs, classifier, fit, write_blobs
from support.sweeps import RATE, finished, outcomes, wait_for, write_project

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
# A process that a script starts in the background would otherwise inherit an ignored Ctrl-C.
COMMAND = "import graphc.commands; graphc.commands.main()"
GRID = {RATE: [1e-5, 0.02]}
SEARCH = {
    RATE: {"low": 1e-6, "high": 0.1, "log": True},
    "train.epochs": {"low": 1, "high": 3},
    "train.shuffle": [True, False],
}


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_project(Path(), search=SEARCH)


def sweep(*arguments, **keys):
    return gc.sweep(*arguments, progress=False, **keys)


def test_each_trial_is_what_fit_gives_on_its_fold():
    x, y = blobs()
    result = sweep(classifier(), x, y, over=GRID, seeds=2, folds=3, epochs=3, workers=1)
    assert len(result.trials) == 12
    for trial in result.trials:
        signature = Signature((InputSignature("x"),), (OutputSignature("y", task="classification"),))
        parts = prepare({}, signature, x=x, y=y, fold=Fold(trial["fold"], 3))
        model, train, held = classifier(trial["seed"]), parts.train.rows, parts.fold.rows
        fit(model, x[train], y[train], epochs=3, optimizer=gc.Adam(trial["settings"][RATE]))
        assert trial["scores"] == model.evaluate(x[held], y[held])
    for standing in result.leaderboard:
        losses = [trial["scores"]["loss"] for trial in result.trials if trial["settings"] == standing.settings]
        assert (standing.mean["loss"], standing.spread["loss"]) == (statistics.mean(losses), statistics.stdev(losses))


def test_the_best_model_is_what_train_gives_with_its_settings(spec):
    result = graphc("sweep", spec, "--over", f"{RATE}=1e-5,0.02", "--json").json
    assert (result["best"], result["by"], result["scored_on"]) == ({RATE: 0.02}, "accuracy", "5 folds")
    trained = graphc("train", spec, "--set", f"{RATE}=0.02", "-o", "alone.safetensors", "--json").json
    assert result["test"] == trained["test"]
    assert Path(result["model"]).read_bytes() == Path("alone.safetensors").read_bytes()
    assert json.loads(Path(result["results"]).read_text())["leaderboard"] == result["leaderboard"]


def test_the_leaderboard(spec):
    lines = graphc("sweep", spec, "--over", f"{RATE}=1e-5,0.02", "--folds", 3, "--by", "loss").stdout.splitlines()
    assert lines[0] == "ranked by loss on 3 folds (mean ± standard deviation)"
    assert lines[1].split() == ["rank", RATE, "loss", "accuracy", "trials"]
    assert [line.split()[:2] for line in lines[2:4]] == [["1", "0.02"], ["2", "1e-05"]]


def test_the_test_rows_decide_nothing(spec):
    results = []
    for seed in (1, 2):
        write_blobs(Path("test.csv"), seed=seed)
        results.append(sweep(gc.load(spec, ["data.test=test.csv"]), over=GRID, folds=2))
    assert results[0].leaderboard == results[1].leaderboard
    assert results[0].test != results[1].test


def test_validation_rows_score_where_there_are_no_folds(spec):
    result = sweep(gc.load(spec, ["data.validation=20"]), over=GRID)
    assert result.scored_on == "the validation rows"
    assert result.leaderboard[0].mean == result.best.evaluate(part="validation")


def test_early_stopping_does_not_watch_the_fold_that_scores_it(spec, monkeypatch):
    seen, score = [], Training.score
    monkeypatch.setattr(Training, "score", lambda self, split: seen.append(self.dataset) or score(self, split))
    with ThreadPoolExecutor(1) as executor:
        sweep(gc.load(spec, ["data.validation=10"]), folds=2, early_stopping=2, executor=executor)
    assert [(len(each.train), len(each.validation), len(each.fold)) for each in seen if each.fold][-2:] == [
        (30, 10, 40)
    ] * 2


def test_workers_and_executors_agree(spec):
    keys = {"over": {**GRID, "train.epochs": [1, 2]}, "seeds": 2, "folds": 2}
    with ThreadPoolExecutor(3) as executor:
        results = [sweep(spec, **keys, **how) for how in ({"workers": 1}, {"workers": 3}, {"executor": executor})]
    assert outcomes(results[0].trials) == outcomes(results[1].trials) == outcomes(results[2].trials)


def test_failures_are_recorded_and_the_rest_go_on(spec):
    outcome = graphc("sweep", spec, "--over", f"{RATE}=1e38,-1,0.02", "--folds", 2, "--json")
    best, *failed = outcome.json["leaderboard"]
    assert (best["settings"], best["failed"]) == ({RATE: 0.02}, 0)
    assert "NaN or infinity" in failed[0]["error"] + failed[1]["error"]
    assert "must be a number of at least 0" in outcome.stderr
    assert "2 of 2 trials with" in outcome.stderr


def test_a_trial_that_kills_its_process_fails_alone(spec, monkeypatch, recwarn):
    train = Training.train

    def fatal(self, **keys):
        if self.state.config.optimizer.learning_rate == 0.5:
            os.kill(os.getpid(), signal.SIGKILL)
        return train(self, **keys)

    monkeypatch.setattr(Training, "train", fatal)  # forked workers inherit it
    result = sweep(spec, over={RATE: [0.02, 0.5, 1e-5]}, folds=2, workers=2, folder="out")
    assert "process that trained it died" in str(recwarn.pop(gc.GraphcWarning).message)
    assert [(each.settings[RATE], each.failed) for each in result.leaderboard] == [(0.02, 0), (1e-5, 0), (0.5, 2)]
    monkeypatch.setattr(Training, "train", train)
    assert not any(each.failed for each in sweep(spec, over={RATE: [0.5]}, folds=2, folder="out").leaderboard)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_finished_trials_survive(spec, stop):
    arguments = ["sweep", spec, "--seeds", "10", "--folds", "3", "--set", "train.epochs=300", "--workers", "2"]
    folder = Path("net.safetensors.sweep")
    with subprocess.Popen([sys.executable, "-c", COMMAND, *arguments], stderr=subprocess.PIPE) as process:
        wait_for(lambda: finished(folder) >= 3 or process.poll() is not None)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()  # the pipe closes only when the workers have gone too
    before = finished(folder)
    assert 3 <= before < 40
    with (folder / "trials.jsonl").open("a") as journal:
        journal.write('{"settings": {}, "se')
    resumed = graphc(*arguments, "--json")
    assert f"trained {40 - before} models, and took {before} from an earlier sweep" in resumed.stderr
    assert outcomes(resumed.json["trials"]) == outcomes(
        graphc(*arguments, "--json", "-o", "b.safetensors").json["trials"]
    )


def test_trials_are_reused_only_while_nothing_has_changed(spec):
    def trained(*options):
        return int(graphc("sweep", spec, "--folds", 2, *options).stderr.split("trained ")[-1].split()[0])

    assert [trained(), trained(), trained("--seeds", 2), trained("--set", "train.epochs=2")] == [3, 0, 3, 3]
    for path in Path().glob("*.sweep/*.weights"):
        path.write_bytes(b"")
    assert trained() == 1
    write_blobs(Path("blobs.csv"), seed=5)
    assert trained() == 3


def test_a_search_stays_in_its_ranges_and_can_be_extended(spec):
    short = sweep(spec, trials=12, folds=2, folder="out", workers=1)
    count = finished(Path("out"))
    long = sweep(spec, trials=18, folds=2, folder="out", workers=2)
    assert long.trials[:24] == short.trials
    assert finished(Path("out")) - count in (12, 13)
    drawn = [standing.settings for standing in long.leaderboard]
    assert all(1e-6 <= each[RATE] <= 0.1 and each["train.epochs"] in (1, 2, 3) for each in drawn)
    assert {each["train.shuffle"] for each in drawn} == {True, False}
    assert drawn[0][RATE] > 3e-3


def test_a_grid_of_structures(spec):
    result = sweep(spec, over={"nodes.dropout_0.rate": [0.2, 0.99]}, folds=2, optimizer=gc.Adam(0.02))
    assert [each.settings["nodes.dropout_0.rate"] for each in result.leaderboard] == [0.2, 0.99]
    assert "0.2" in result.best.to_yaml()


def test_fine_tuning_starts_each_trial_from_the_donor(spec):
    donor = gc.load(spec)
    fit(donor, write_blobs(Path("others.csv"), seed=1))  # rows that it has trained on could not be held out
    donor.save("donor.safetensors")
    tuned = gc.load(spec)
    fit(tuned, init_from="donor.safetensors", epochs=1)
    assert bits(sweep(spec, folds=2, init_from="donor.safetensors", epochs=1, workers=1).best) == bits(tuned)


def test_values_of_a_grid_are_yaml():
    assert parse_grid(["a=1e-3, no,[1, 2],{sgd: 0.1},'x,y'"]) == {"a": [0.001, "no", [1, 2], {"sgd": 0.1}, "x,y"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--over", "train.epoch=1,2"], "did you mean `epochs`"),
        (["--over", "train.epochs="], "needs a list of values"),
        (["--over", "train.epochs=[1,2"], "--over"),
        (["--over", "data.seed=1,2"], "cannot vary `data.seed`"),
        (["--over", f"{RATE}=1e38"], "no settings trained without a failure"),
        (["--over", f"{RATE}=1,2", "--trials", 2], "both in the grid and"),
        (["--by", "auc"], "the scores are loss"),
        (["--folds", 81], "too few for 81 folds"),
        (["--trials", 2, "--set", "search=null"], "the spec has none"),
        (["--set", "search={a: {low: 2, high: 1}}"], "`low` is above `high`"),
        (["--set", "search={a: {low: 0, high: 1, log: true}}"], "a `low` above 0"),
        (["--set", "search={a: {low: 0}}"], "high"),
        (["-o", "blobs.csv"], "is not a model"),
    ],
)
def test_mistakes(spec, options, message):
    outcome = graphc("sweep", spec, *options)
    assert outcome.status == 1
    assert message in outcome.stderr.replace("`loss`", "loss")
    assert not Path("net.safetensors").exists()


def test_numpy_values_make_a_grid():
    result = sweep(classifier(), *blobs(), over={RATE: np.logspace(-3, -2, 2)}, validation=0.2, epochs=1)
    assert {each.settings[RATE] for each in result.leaderboard} == {0.001, 0.01}
