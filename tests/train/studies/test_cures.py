"""The benchmark from its commands to its page. Two small tasks stand in for the held-out ones."""

import csv
import html
import json
import re
import shlex
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import train
from train.cli import main
from train.store.results import Results
from train.studies.cures import selection, tuning
from train.studies.cures.entries import ABLATIONS, ENTRIES, Entry
from train.studies.cures.held_out import HELD_OUT
from train.studies.cures.score import run_scores
from train.studies.cures.standings import Case, Ranking, Standing, standing_of
from train.studies.cures.tasks import DESIGN, GAMMAS, LENGTH
from train.studies.study import Size
from train.views.report.outcome import texts
from train.views.report.page import Page

PLUGIN = "def gentle(q, share=0.05):\n    return (1 - share) * q.max(-1) + share * q.mean(-1)\n"
FEW = ("dqn", "dqn double", "robust", "dqn additive-costs")
SEEDS, UNITS = 4, {"layout": 1, "gambles": 0.1}


@pytest.fixture(scope="module", autouse=True)
def small():
    stand_ins = {"layout": DESIGN["robot"]._replace(keywords={"starts": 4}), "gambles": DESIGN["gamble"]}
    with (
        pytest.MonkeyPatch.context() as patch,
        mock.patch.dict(HELD_OUT, stand_ins, clear=True),
        mock.patch.dict(DESIGN, stand_ins, clear=True),
    ):
        patch.setitem(LENGTH, "steps", 160)
        patch.setitem(LENGTH, "eval_every", 20)
        patch.setattr(tuning, "TRIALS", 3)
        patch.setattr(selection, "ENTRIES", [entry for entry in ENTRIES if entry.name in FEW])
        patch.setattr(selection, "ABLATIONS", ABLATIONS[:1])
        yield


@pytest.fixture(scope="module")
def folder(small, tmp_path_factory):
    """The study, and then a plug-in that enters it."""
    folder = tmp_path_factory.mktemp("cures")
    (folder.parent / "mine.py").write_text(PLUGIN)
    assert (
        main(
            [
                *["reproduce", "--study", "cures", "--workers", "1", "--seeds"],
                str(SEEDS),
                "--out",
                str(folder),
            ]
        )
        == 0
    )
    saved = {path: path.stat().st_mtime_ns for path in folder.rglob("*.npz")}
    assert main([*entering(folder), "--rule", "gentle"]) == 0
    assert saved and saved == {path: path.stat().st_mtime_ns for path in saved}, "others were trained again"
    return folder


def entering(folder):
    return ["benchmark", "--plugin", str(folder.parent / "mine.py"), "--workers", "1", "--out", str(folder)]


def table(folder, name):
    return list(csv.DictReader((folder / "report" / f"{name}.csv").read_text("utf-8-sig").splitlines()))


def logged_scores(place, agent, cure):
    """Each run's loss, |bias| and score, from `metrics.csv` alone."""
    logged = pd.concat(pd.read_csv(place / task / "metrics.csv").assign(task=task) for task in UNITS)
    own = (logged.agent == agent) & logged.variant.str.startswith(cure) & (logged.env_steps > 120)
    logged = logged[own].set_index(["task", "gamma", "seed"])
    parts = logged[["policy_loss", "overestimation"]].abs()
    parts = parts.div(logged.index.get_level_values("task").map(UNITS), axis=0).clip(upper=1)
    return parts.assign(score=parts.sum(axis=1)).groupby(level=[0, 1, 2]).mean()


def test_the_ranking_agrees_with_the_logged_metrics(folder):
    places = {
        "dqn": (folder, "dqn", "plain"),
        "dqn double": (folder, "dqn", "double on"),
        "robust": (folder, "robust", "plain"),
        "dqn gentle": (folder / "entries/dqn gentle", "dqn", ""),
    }
    ranking = table(folder, "ranking")
    assert {row["name"] for row in ranking} == set(places)
    for row in ranking:
        runs = logged_scores(*places[row["name"]])
        cases = runs.score.groupby(level=[0, 1]).agg(stats.trim_mean, 0.25)
        assert len(runs) == len(UNITS) * len(GAMMAS) * SEEDS
        assert float(row["mean"]) == pytest.approx(cases.max())
        assert float(row["mean"]) == pytest.approx(cases[row["task"], float(row["gamma"])])
        assert float(row["mean"]) == pytest.approx(float(row["policy_loss"]) + float(row["abs_bias"]))
        assert float(row["average_mean"]) == pytest.approx(runs.score.mean())
        assert float(row["collapsed_share"]) == pytest.approx((runs.iloc[:, :2].max(axis=1) > 0.5).mean())
        assert float(row["cost"]) == 1 if row["name"] == "dqn" else float(row["cost"]) > 0
    assert [float(row["mean"]) for row in ranking] == sorted(float(row["mean"]) for row in ranking)
    assert len(table(folder, "chances")) == 4 * 3


def test_the_pages_command_trains_the_winner_as_it_was_tuned(folder, tmp_path):
    winner = table(folder, "ranking")[0]
    command = html.unescape(
        re.search("(robot-nav train .*?)<", (folder / "report/index.html").read_text("utf-8"))[1]
    )
    flags = shlex.split(command.replace("FILE", str(folder.parent / "mine.py")))[1:]
    task = f"--gamma 0.9 --seeds {SEEDS} --eval-every 20 --starts 4 --workers 1 --tensorboard false"
    assert main([*flags, *task.split(), "--out", str(tmp_path)]) == 0
    (curve,) = Results.read(tmp_path).curves()
    (row,) = (r for r in table(folder, "layout-table") if (r["name"], r["gamma"]) == (winner["name"], "0.9"))
    assert stats.trim_mean(run_scores(curve).score, 0.25) == pytest.approx(float(row["score"]))


def test_beside_another_folder_the_benchmark_says_which_of_its_parts_to_name(folder, tmp_path, capsys):
    assert main(["report", str(folder / "gambles"), str(folder), "--out", str(tmp_path)]) == 2
    message = capsys.readouterr().err
    assert "holds the cures study" in message and str(folder / "layout") in message


def test_additive_costs_and_ablations_are_shown_apart(folder):
    assert [(row["task"], float(row["gamma"])) for row in table(folder, "additive-costs")] == [("layout", 1)]
    assert [row["name"] for row in table(folder, "ablations")][:2] == ["robust", ABLATIONS[0].name]


def test_the_chosen_trial_scores_the_same_when_it_is_trained_by_itself(folder, tmp_path):
    tuned = tuning.read_tuned(folder / "entries" / "settings.toml")["dqn gentle"]
    assert len(tuned.trials) == tuning.TRIALS and set(tuned.best["values"]) == {"share", "learning_rate"}
    sweep = {"agent": "dqn", "gamma": (0.9, 0.99), "seed": 1000, "seeds": tuning.SEEDS, **tuned.settings}
    sweep |= {"plugin": folder.parent / "mine.py", "workers": 1, "tensorboard": False, **LENGTH}
    parts = [train.run(task.keywords | sweep | {"out": tmp_path / name}) for name, task in DESIGN.items()]
    scores = [run_scores(curve).score for results in parts for curve in results.curves()]
    assert tuned.best["score"] == pytest.approx(np.mean(scores), abs=2e-5)


def test_one_entry_can_be_given_more_seeds(folder, tmp_path):
    shutil.copytree(folder, copy := tmp_path / "copy")
    plain, *_, other = selection.built_in(Size(False, SEEDS))
    sweeps = selection.sweeps_of([plain.entry], SEEDS + 1)
    parts = {task: train.run(keys | {"workers": 1, "out": copy / task}) for task, keys in sweeps.items()}
    assert standing_of(plain, parts, SEEDS + 1).scores.shape == (6, SEEDS + 1)
    assert standing_of(other, parts, SEEDS) and not standing_of(other, parts, SEEDS + 1)


def test_a_folder_of_other_tasks_is_reported_unranked_and_never_added_to(folder, tmp_path, capsys):
    shutil.copytree(folder / "gambles", tmp_path / "gamble")
    shutil.copytree(folder / "entries/dqn gentle/gambles", tmp_path / "entries/dqn gentle/gamble")
    (tmp_path / "study.json").write_text(json.dumps({"name": "cures", "quick": False, "seeds": SEEDS}))
    for command in (["reproduce", "--study", "cures"], ["benchmark", "--rule", "voted"]):
        assert main([*command, "--out", str(tmp_path)]) == 2
        assert "other tasks than today's" in capsys.readouterr().err
    assert main(["report", str(tmp_path), "--workers", "1"]) == 0
    assert "the study does not rank them" in capsys.readouterr().out
    curves = len(Results.read(tmp_path / "gamble").curves()) + len(GAMMAS)
    assert sum(int(row["runs"]) for row in table(tmp_path, "summary")) == curves * SEEDS


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "say what to enter"),
        (["--oracle", "choice"], "cannot be ranked"),
        (["--rule", "double"], "in the benchmark already"),
        (["--rule", "max", "double"], "takes one value"),
        (["--rule", "gentle", "--name", "../up"], "choose one with --name"),
        (["--rule", "gentle", "--share", "0.3", "--name", "gentle"], "other code or options"),
        (["--rule", "gentle", "--search", "shore"], "Did you mean 'share'"),
        (["--agent", "sb3-dqn"], "action masks"),
        (["--retune", "file"], "takes no"),
    ],
)
def test_what_cannot_enter_is_refused(folder, capsys, flags, message):
    assert main([*entering(folder), *flags]) == 2
    assert message in capsys.readouterr().err


def test_an_entry_that_lacks_runs_is_left_out_and_named(folder, tmp_path, capsys):
    shutil.copytree(folder, copy := tmp_path / "copy")
    shutil.rmtree(copy / "entries" / "dqn gentle" / "gambles")
    assert main(["report", str(copy), "--workers", "1"]) == 0
    assert "dqn gentle is left out" in capsys.readouterr().out
    assert {row["name"] for row in table(copy, "ranking")} == set(FEW[:3])


def test_the_advice_follows_from_the_scores_whoever_wins(folder):
    parts = {task: Results.read(folder / task) for task in HELD_OUT}
    real = standing_of(selection.built_in(Size(False, SEEDS))[0], parts, SEEDS)

    def made_up(cure, kind, bias, spread=1e-4, agent="dqn"):
        """Its worst case is the first."""
        cases = []
        for case in real.cases:
            values, columns = case.curve.values.copy(), case.curve.columns
            values[..., columns.index("policy_loss")] = 0
            errors = bias + spread * np.linspace(-1, 1, SEEDS)[:, None]
            values[..., columns.index("overestimation")] = errors / (1 if case is real.cases[0] else 100)
            cases.append(Case(case.task, replace(case.curve, values=values)))
        return Standing(Entry(agent, cure, kind, {"rule": cure} if kind == "published" else {}), None, cases)

    def said(macro, *standings):
        macros = Page().environment().get_template("studies/cures/findings.html").module
        return texts(getattr(macros, macro)(Ranking(standings)), "li")

    plain, good = made_up("plain", "plain", 0.5), made_up("good", "published", 0.2)
    too_far, robust = made_up("too-far", "published", -0.9), made_up("plain", "ours", -0.1, agent="robust")
    which, command, how_sure = said("advice", plain, too_far, good, robust)
    assert (
        which.startswith("Use robust: its worst case, 0.10")
        and "best published cure, dqn good, has 0.20" in which
    )
    assert command.endswith("robot-nav train --agent robust --steps 160")
    assert how_sure.startswith("The lead is clear") and how_sure.endswith("dqn good with a chance of 1.00.")

    unsteady = made_up("plain", "ours", 0.25, spread=0.1, agent="robust")
    which, command, how_sure = said("advice", plain, too_far, good, unsteady)
    assert which.startswith("Use dqn good") and "next best published cure, dqn too-far" in which
    assert (
        "--agent dqn --rule good" in command and "not certain" in how_sure and "that of robust;" in how_sure
    )
    assert said("advice", plain, too_far)[0].startswith("Use dqn, with no cure")
    assert "next best entry, dqn, has 0.50" in said("advice", plain, good)[0]

    by_mean, of_plain, of_robust, too_low = said("sentences", plain, too_far, good, robust)
    assert (
        "robust is best" in by_mean and "layout at γ = 0.8: 0.50" in of_plain and "there is +0.50" in of_plain
    )
    assert "2 published cures, the intervals show 1 to have a better worst case, and 1 a worse" in of_plain
    assert "0.50 times" in of_robust and "intervals separate" in of_robust and "−0.100 to −0.001" in of_robust
    assert "1 of the 2" in too_low and too_low.endswith("negative: dqn too-far.")
