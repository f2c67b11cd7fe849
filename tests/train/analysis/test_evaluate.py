import csv
import shutil
from dataclasses import asdict, fields

import numpy as np
import pytest
from scipy import stats

import robot_nav
import train
from robot_nav.measures import Evaluator
from train.analysis.evaluation import FRESH_SEEDS
from train.cli import main
from train.config.options import MAX_RUNS, SWEEP
from train.formatting import number
from train.store.folder import RunFolder

STARTS = 50
MEASURES = [field.name for field in fields(robot_nav.Measures)]
SMALL = {"agent": "tabular", "episodes": 20, "eval_every": 0, "workers": 1, "tensorboard": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("evaluated")
    train.run(train.Config(gamma=[0.8, 0.9], seeds=3, population=3, out=out, **SMALL))
    return out


@pytest.fixture
def evaluate(tmp_path):
    """Runs the command, and gives its CSV's rows by γ and measure."""

    def run(folder, *flags):
        common = ["--starts", STARTS, "--workers", 1, "--csv", tmp_path / "scores.csv"]
        assert main(["evaluate", *map(str, (folder, *common, *flags))]) == 0
        with (tmp_path / "scores.csv").open() as file:
            return {(float(row["gamma"]), row["measure"]): row for row in csv.DictReader(file)}

    return run


def measured(folder, gamma, seed):
    agent = train.load(folder, gamma=gamma, seed=seed)
    return asdict(robot_nav.measure(agent, gamma, starts=STARTS, seed=FRESH_SEEDS + seed))


def test_every_measure_is_the_mean_over_seeds_within_its_interval(folder, evaluate, capsys):
    rows = evaluate(folder)
    printed = capsys.readouterr().out
    assert list(rows) == [(gamma, name) for gamma in (0.8, 0.9) for name in MEASURES]
    for gamma in (0.8, 0.9):
        runs = [measured(folder, gamma, seed) for seed in range(3)]
        for name in MEASURES:
            values = [run[name] for run in runs]
            low, mean, high = (float(rows[gamma, name][key]) for key in ("low", "mean", "high"))
            assert mean == pytest.approx(np.mean(values))
            if name in ("overestimation", "visited_return_gap"):
                assert (low, high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
            assert f"{number(mean)} [{number(low)}, {number(high)}]" in printed
    assert "over seeds" in printed


def test_a_single_run_has_intervals_over_its_starts(folder, evaluate, capsys):
    rows, expected = evaluate(folder, "--gamma", 0.9, "--seed", 1), measured(folder, 0.9, 1)
    assert {name: float(row["mean"]) for (_, name), row in rows.items()} == pytest.approx(expected)
    row, share = rows[0.9, "collision_rate"], expected["collision_rate"]
    exact = stats.binomtest(round(share * STARTS), STARTS).proportion_ci()
    assert (float(row["low"]), float(row["high"])) == pytest.approx(exact)
    assert (row["interval_over"], rows[0.9, "max_q"]["low"]) == ("starts", "")
    assert "over its starts" in capsys.readouterr().out


def test_fresh_starts_are_no_runs_own():
    assert SWEEP["seed"].high + MAX_RUNS < FRESH_SEEDS
    poses = Evaluator(robot_nav.World(), [0.9] * 4, [0, 1, FRESH_SEEDS, FRESH_SEEDS + 1], STARTS).poses
    assert len(np.unique(poses.reshape(-1, 3), axis=0)) == 4 * STARTS


def test_workers_change_nothing(folder, evaluate):
    assert evaluate(folder, "--workers", 2) == evaluate(folder)


def test_a_diverged_run_fails_and_is_counted(folder, evaluate, tmp_path, capsys):
    copy = shutil.copytree(folder, tmp_path / "copy")
    with np.load(archive := RunFolder(copy).plan().populations[0].archive) as saved:
        arrays = dict(saved)
    arrays["tallies/diverged"][0] = True
    np.savez(archive, **arrays)
    rows, sound = evaluate(copy, "--gamma", 0.8), [measured(folder, 0.8, seed) for seed in (1, 2)]
    for name, runs in (("success_rate", 3), ("overestimation", 2)):
        assert float(rows[0.8, name]["mean"]) == pytest.approx(sum(run[name] for run in sound) / runs)
    assert "1 of 3" in capsys.readouterr().out
    assert evaluate(copy, "--gamma", 0.8, "--seed", 0)[0.8, "overestimation"]["mean"] == ""


@pytest.mark.parametrize(("env", "has_q_star"), [("MaximizationBias-v0", True), ("Blackjack-v1", False)])
def test_other_tasks_leave_unknown_measures_empty(env, has_q_star, evaluate, tmp_path):
    train.run(train.Config(env=env, gamma=0.9, seeds=2, out=tmp_path / "other", **SMALL))
    known = {name for (_, name), row in evaluate(tmp_path / "other").items() if row["mean"]}
    assert {"return", "return_gap", "max_q"} <= known
    assert ("overestimation" in known, "path_efficiency" in known) == (has_q_star, False)


def test_values_far_beyond_any_return_are_flagged(evaluate, tmp_path, capsys):
    plugin, out = tmp_path / "mine.py", tmp_path / "own"
    plugin.write_text("def hopeful(q):\n    return q.max(-1) + 1000\n")
    train.run(
        train.Config(env="NoisyGrid-v0", rule="hopeful", plugin=plugin, gamma=0.9, seeds=2, out=out, **SMALL)
    )
    assert evaluate(out, "--plugin", plugin)[0.9, "max_q"]["blown_up"] == "2"
    assert "blew up" in capsys.readouterr().out


def test_a_plugin_is_run_only_when_named(evaluate, tmp_path, capsys):
    plugin, out = tmp_path / "mine.py", tmp_path / "own"
    plugin.write_text("def timid(q):\n    return q.mean(-1)\n")
    train.run(train.Config(rule="timid", plugin=plugin, gamma=0.9, seeds=1, out=out, **SMALL))
    assert main(["evaluate", str(out)]) == 2
    assert "--plugin" in capsys.readouterr().err
    assert evaluate(out, "--plugin", plugin)[0.9, "q_error"]["mean"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--agent sigmoid", "The folder has agent tabular; gamma 0.8, 0.9; seed 0 to 2"),
        ("--starts 0", "starts must be"),
        ("--csv .", "is a folder"),
    ],
)
def test_bad_input(folder, capsys, flags, expected):
    assert main(["evaluate", str(folder), *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line


@pytest.mark.parametrize(("damage", "expected"), [(None, "which is missing"), (b"PK", "is damaged")])
def test_a_bad_archive_is_reported_before_any_scoring(
    folder, tmp_path, monkeypatch, capsys, damage, expected
):
    archive = RunFolder(shutil.copytree(folder, tmp_path / "copy")).plan().populations[1].archive
    archive.write_bytes(damage) if damage else archive.unlink()
    monkeypatch.setattr("train.tasks.robot.RobotTask.scorer", lambda *_: pytest.fail("scored a run"))
    assert main(["evaluate", str(tmp_path / "copy"), "--workers", "1"]) == 2
    assert expected in capsys.readouterr().err
