"""The closing table and its sentences, in the terminal and as HTML."""

import csv
import io
import math
import shlex
import sys

import numpy as np
import pytest

import train
from train.cli import main, parse
from train.views import closing, terminal
from train.views.shell import command
from train.views.viewer.painter import Painter

TINY = ["--seeds", "2", "--episodes", "4", "--eval-every", "2", "--workers", "1", "--tensorboard", "false"]


def scores(success, overestimation, **more):
    return {"success_rate": success, "overestimation": overestimation, "max_q": overestimation} | more


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        (
            [("a", 0.9, scores(0.98, 0.01)), ("a", 0.98, scores(0.2, 43))],
            "a collapsed at γ = 0.98: its success is 0.20, down from 0.98 at γ = 0.9, and its overestimation is 43.00.",
        ),
        (
            [("a", 0.9, scores(0.9, 0.02)), ("b", 0.9, scores(1, 0.3))],
            "No agent collapsed: the lowest success is 0.900 (a at γ = 0.9), "
            "and the highest overestimation is 0.300 (b at γ = 0.9).",
        ),
        (
            [("a", 0.9, scores(0.9, -0.9)), ("b", 0.9, scores(1, -0.2))],
            "No agent collapsed: the lowest success is 0.900 (a at γ = 0.9), "
            "and the lowest overestimation is -0.900 (a at γ = 0.9).",
        ),
        (
            [("a", 0.9, scores(0.1, -0.4))],
            "a has not learned the task at γ = 0.9: its success is only 0.10, and its overestimation is -0.400.",
        ),
        ([("a", 0.9, scores(0.9, [0.1, 1e13]))], "The values of a at γ = 0.9 blew up in 1 of 2 runs."),
        (
            [("a", 0.9, scores(0.9, 50)), ("b", 0.9, scores(0, math.nan, diverged=1))],
            "The values of b at γ = 0.9 diverged in 2 of 2 runs; also, a blew up at γ = 0.9.",
        ),
        ([("a", 1.0, {"return": 200, "return_gap": 3})], "The return is 200.0, and the return gap is 3.000."),
    ],
)
def test_the_verdict_says_what_happened(summaries_of, rows, verdict):
    assert closing.closing_table(summaries_of(*rows)).verdict == verdict


def test_every_column_and_mark_is_explained_and_nothing_else(summaries_of):
    sound = ("a", 0.8, scores(1, 0))
    assert list(closing.closing_table(summaries_of(sound)).meanings) == ["success", "overestimation"]
    table = closing.closing_table(
        summaries_of(sound, ("a", 0.9, scores(0, [math.nan, 1e13], diverged=[1, 0])))
    )
    assert [cells[1] for cells in table.columns.values()] == [
        "a",
        "0.9",
        "0.000",
        "1.0e13",
        "collapsed, 1/2 diverged, 1/2 blew up",
    ]
    assert set(table.meanings) == {"success", "overestimation", "collapsed", "diverged", "blew up"}


def test_an_approximator_of_the_users_is_not_taken_for_a_bounded_network(summaries_of):
    row = ("a", 0.9, scores(1, 0.05, output="sigmoid", approximator="Linear"))
    assert closing.BOUNDED not in closing.closing_table(summaries_of(row)).meanings


def test_a_bounded_output_is_marked_and_its_trap_is_spelled_out(summaries_of):
    def table(output, overestimation):
        rows = [
            ("a", 0.9, scores(1, 0.05, output=output)),
            ("a", 0.98, scores(0.1, overestimation, output=output)),
        ]
        return closing.closing_table(summaries_of(*rows))

    trap = table("sigmoid", 0.02)
    assert trap.columns["overestimation"][1] == "0.020*" and "0.020*" in trap.verdict
    assert (
        "falls from 1.000 to 0.100, yet its overestimation falls too, from 0.050 to 0.020"
        in trap.meanings["*"]
    )
    assert "falls too" not in table("sigmoid", 0.09).meanings["*"]
    assert "*" not in table("unscaled", 0.02).meanings
    assert "*" not in table("linear", 0.02).meanings


def test_an_oracle_is_explained_and_is_the_subject_only_when_alone(summaries_of):
    rows = [("a", 0.9, scores(0.8, 0.1)), ("b oracle=choice", 0.9, scores(0.1, 99, oracle="choice"))]
    table = closing.closing_table(summaries_of(*rows))
    assert "oracle" in table.meanings
    assert table.verdict == "The success is 0.800, and the overestimation is 0.100."
    assert "b oracle=choice" in closing.closing_table(summaries_of(rows[1])).verdict


def test_runs_by_steps_are_said_to_be_so_and_are_not_ranked_with_runs_by_episodes(summaries_of):
    by_episodes, by_steps = ("a", 0.9, scores(0.9, 0.02)), ("b", 0.9, scores(1, 0.3, clock="step"))
    alone = closing.closing_table(summaries_of(by_steps))
    assert alone.caption == "Means over 2 seeds and the last 20 of 100 steps."
    both = closing.closing_table(summaries_of(by_episodes, by_steps))
    assert (both.columns["episodes"], both.columns["steps"]) == (["100", ""], ["", "100"])
    assert "50 of 100 episodes" in both.caption and "20 of 100 steps" in both.caption
    assert "lowest" not in both.verdict and both.verdict.endswith(f"By steps: {alone.verdict}")


def test_a_name_stays_text_in_html(summaries_of):
    page = closing.as_html(closing.closing_table(summaries_of(("<b>&\x1b", 0.9, scores(0.1, 0)))))
    assert "<b>" not in page and "\x1b" not in page and page.count("&lt;b&gt;&amp;") == 2


def printed(monkeypatch, *flags):
    """What `train` prints when Windows redirects its output."""
    output = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    assert main(["train", *TINY, *flags]) == 0
    return output.buffer.getvalue().decode("cp1252")


def test_the_terminal_shows_the_record_and_commands_that_parse(monkeypatch, tmp_path):
    out = tmp_path / "my [b]runs"
    text = printed(
        monkeypatch, "--agent", "tabular", "--gamma", "0.995", "--out", str(out), "--tensorboard", "true"
    )
    with (out / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    means = [
        np.mean([float(row[name]) for row in rows])
        for name in ("success_rate", "overestimation", "return_gap")
    ]
    assert ["tabular", "0.995", *(f"{value:z.3f}" for value in means)] in map(str.split, text.splitlines())
    commands = [
        shlex.split(line) for line in text.splitlines() if line.startswith(("  robot-nav", "  tensorboard"))
    ]
    assert commands == [["robot-nav", "report", str(out)], ["tensorboard", "--logdir", str(out)]]
    assert "--episodes 8" in text  # Its values are still too low, so the max is not to blame.


def test_the_printed_diagnosis_is_of_the_agent_that_failed(monkeypatch, tmp_path):
    flags = [
        "--agent",
        "instance",
        "--replay",
        "uniform",
        "--goal",
        "0.2",
        "0.8",
        "--gamma",
        "0.98",
        "--episodes",
        "10",
    ]
    text = printed(monkeypatch, *flags, "--out", str(tmp_path / "a b"))
    (line,) = [line for line in text.splitlines() if line.startswith("  robot-nav diagnose")]
    assert parse(shlex.split(line)[1:]).main
    assert sorted(line.split(" --")[1:]) == [
        *("agent instance", "episodes 10", "eval-every 2", "gamma 0.98", "goal 0.2 0.8"),
        *(f"out '{tmp_path / 'a b'}-diagnosis'", "replay uniform"),
    ]


@pytest.mark.parametrize(
    ("word", "for_cmd"),
    [
        (r"runs\demo", r"runs\demo"),
        (r"C:\my runs", r'"C:\my runs"'),
        ("a&b", '"a&b"'),
        ("my runs\\", r'"my runs\\"'),
        ("%PATH% x", '""^%"PATH"^%" x"'),
        ("it's", '"it\'s"'),
    ],
)
def test_commands_are_quoted_for_each_shell(word, for_cmd):
    assert command("go", word, windows=True) == f"go {for_cmd}"
    assert shlex.split(command("go", word, windows=False)) == ["go", word]


def test_runs_by_steps_are_lengthened_evaluated_and_watched_in_steps(tmp_path, capsys, monkeypatch):
    out, table, words = str(tmp_path / "runs"), tmp_path / "scores.csv", []
    flags = ["--agent", "tabular", "--gamma", "0.995", "--seeds", "1", "--workers", "1", "--steps", "60"]
    assert main(["train", *flags, "--tensorboard", "false", "--out", out]) == 0
    assert main(["evaluate", out, "--starts", "2", "--workers", "1", "--csv", str(table)]) == 0
    text = capsys.readouterr().out
    assert "--steps 120" in text and "of 60 steps" in text and "unfinished" not in text
    assert {row["steps"] for row in csv.DictReader(table.read_text().splitlines())} == {"60"}
    write = Painter.text
    monkeypatch.setattr(
        Painter,
        "text",
        lambda self, text, *more, **style: words.append(text) or write(self, text, *more, **style),
    )
    assert main(["watch", out, "--video", str(tmp_path / "a.gif"), "--episodes", "1"]) == 0
    assert "seed 0, after 60 steps" in words


def test_the_diagnosis_of_runs_by_steps_has_their_budget(tmp_path):
    options = {"agent": "tabular", "gamma": 0.9, "seeds": 1, "steps": 300, "workers": 1, "tensorboard": False}
    (curve,) = train.run(options, out=tmp_path).curves()
    line = terminal._diagnosis(curve, tmp_path, None)
    assert "--steps 300" in line and "--clock" not in line and parse(shlex.split(line)[1:]).steps
