"""The learners against the classic figures, and against the textbook's algorithms written out once more."""

import csv

import numpy as np
import pytest

import train
from train.cli import main
from train.studies.classics import grid, maxmin, polynomials, textbook
from train.studies.classics.comparison import Comparison, Redrawn


def separate_simulation_of_example_6_7(tables, runs, rng):
    """(runs, 300): whether each episode went left. It shares no code with the learners."""
    every = np.arange(runs)
    go_left, gambles = np.zeros((tables, runs)), np.zeros((tables, runs, 10))

    def best(q):
        return ((q == q.max(1, keepdims=True)) * rng.random(q.shape)).argmax(1)

    def choose(q):
        return np.where(rng.random(runs) < 0.1, rng.integers(q.shape[1], size=runs), best(q))

    history = []
    for _ in range(300):
        left = choose(np.stack([go_left.sum(0), np.zeros(runs)], 1)) == 0
        own = rng.integers(tables, size=runs)
        target = gambles[tables - 1 - own, every, best(gambles[own, every])]
        go_left[own, every] += 0.1 * left * (target - go_left[own, every])
        entry = rng.integers(tables, size=runs), every, choose(gambles.sum(0))
        gambles[entry] += 0.1 * left * (rng.normal(-0.1, 1, runs) - gambles[entry])
        history.append(left)
    return np.stack(history, 1)


def test_the_textbooks_command_gives_its_two_curves(tmp_path):
    command = "train --env MaximizationBias-v0 --agent q-learning --rule max double --gamma 1 --eval-every 5"
    main([*command.split(), "--seeds=500", "--workers=1", "--tensorboard=false", f"--out={tmp_path}"])
    curves = train.Results.read(tmp_path).curves()
    for tables, (learner, curve) in enumerate(zip(textbook.RULES, curves, strict=True), 1):
        assert [each.verdict for each in textbook.comparisons(learner, curve)] == ["agrees"] * 4

        went_left = separate_simulation_of_example_6_7(tables, 2000, np.random.default_rng(0))
        theirs, ours = went_left.reshape(2000, 60, 5).mean(2), 1 - curve["optimal_first_action"]
        standard_error = np.sqrt(theirs.var(0) / len(theirs) + ours.var(0) / len(ours))
        assert np.abs((ours.mean(0) - theirs.mean(0)) / standard_error).max() < 4


def separate_simulation_of_the_grid(tables, power, runs, rng):
    """Each run's max Q at the start after 10,000 steps, and its reward per step in the last 200.

    It shares no code with the env or the learners.
    """
    every, state, reward_sum = np.arange(runs), np.zeros(runs, int), np.zeros(runs)
    q, updates, visits = np.zeros((tables, runs, 9, 4)), np.zeros((tables, runs, 9, 4)), np.zeros((runs, 9))
    up, right = np.array([1, 0, -1, 0]), np.array([0, 1, 0, -1])
    rows, columns = np.divmod(np.arange(9)[:, None], 3)
    leads_to = 3 * np.clip(rows + up, 0, 2) + np.clip(columns + right, 0, 2)
    leads_to[8] = 0

    def best(values):
        return (values + 1e-9 * rng.random(values.shape)).argmax(1)

    for step in range(10_000):
        visits[every, state] += 1
        explores = rng.random(runs) < visits[every, state] ** -0.5
        action = np.where(explores, rng.integers(4, size=runs), best(q[:, every, state].sum(0)))
        in_goal, reached = state == 8, leads_to[state, action]
        reward = np.where(in_goal, 5, np.where(rng.random(runs) < 0.5, -12, 10))
        learner = rng.integers(tables, size=runs)
        next_value = q[tables - 1 - learner, every, reached, best(q[learner, every, reached])]
        entry = learner, every, state, action
        updates[entry] += 1
        q[entry] += (reward + 0.95 * ~in_goal * next_value - q[entry]) / updates[entry] ** power
        reward_sum += reward * (step >= 9800)
        state = reached
    return {grid.VALUE: q[:, :, 0].mean(0).max(1), grid.REWARD: reward_sum / 200}


@pytest.mark.parametrize(("power", "learner"), grid.KNOWN)
def test_a_separate_simulation_gives_the_grids_known_values(power, learner):
    found = separate_simulation_of_the_grid(1 + ("Double" in learner), power, 300, np.random.default_rng(0))
    played = {measure: values[:, None] for measure, values in found.items()}
    assert [each.verdict for each in grid.comparisons(power, learner, played)] == ["agrees"] * 2


@pytest.mark.parametrize(("power", "learner"), grid.KNOWN)
def test_the_grid_gives_its_known_values(power, learner):
    played = grid.play(power, learner, seeds=200)
    assert played[grid.VALUE].shape == (200, grid.STEPS // grid.WINDOW)
    assert [each.verdict for each in grid.comparisons(power, learner, played)] == ["agrees"] * 2


def test_the_polynomials_give_the_six_printed_errors():
    means = [error.mean() for case in polynomials.CASES for error in polynomials.errors(case).values()]
    assert np.round(means, 2).tolist() == [0.61, -0.02, 0.47, 0.02, 3.35, -0.02]


def test_a_true_mean_agrees_and_a_shifted_one_is_printed_as_a_miss():
    samples = np.random.default_rng(0).normal(0.5, 1, (100, 400))
    assert sum(Comparison("x", "0.500", each).verdict == "agrees" for each in samples) >= 98
    assert {Comparison("x", "0.900", each).verdict for each in samples} == {"differs"}
    assert [Comparison("x", known, 0.54).verdict for known in ("0.5", "0.50")] == ["agrees", "differs"]
    assert Comparison("x", "0.5", np.zeros(3)).verdict == "too few seeds"

    redrawn = Redrawn.with_numbers("source", [], [Comparison("x", "1", 1.0), Comparison("y", "1", 2.0)])
    assert (redrawn.tally, redrawn.misses) == (
        "1 of 2 numbers agree",
        ["y is 2.000, and the known number is 1."],
    )


def test_lans_claims_follow_the_data():
    noise = np.random.default_rng(0).normal(0, 0.001, (6, 20, 2))

    def distances(firsts, lasts):
        return dict(zip(maxmin.LEARNERS, np.column_stack([firsts, lasts])[:, None] + noise, strict=True))

    good = distances([0.2, 0.5, 0.4, 0.4, 0.4, 0.4], [0, 0.7, 0.1, 0.1, 0.2, 0.3])
    bad = distances([0.6, 0.1, 0.5, 0.4, 0.3, 0.2], [0] * 6)
    assert [claim.verdict for claim in maxmin.claims(good, bad)] == ["holds"] * 6
    swapped = [claim.verdict == "holds" for claim in maxmin.claims(bad, good)]
    assert swapped == [False, False, True, False, False, False]


def test_reproduce_writes_the_page_and_ignores_runs_added_later(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(maxmin, "EPISODES", 100)
    monkeypatch.setattr(grid, "STEPS", 400)
    main(["reproduce", "--study=classics", "--seeds=30", "--workers=1", f"--out={tmp_path}"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Figure 6.5: 8 of 8 numbers agree" in printed
    assert "Figure 2: 6 of 6 numbers agree" in printed
    assert "Not reproduced in van Hasselt (2010)" in printed  # The grid's runs were cut short.

    def numbers():
        with (tmp_path / "report" / "textbook-numbers.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    before = numbers()
    train.run(textbook.sweep(2) | {"epsilon": 0.5, "workers": 1, "out": tmp_path / "textbook"})
    main(["report", str(tmp_path), "--workers=1"])
    assert numbers() == before
