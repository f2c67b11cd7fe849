"""`robot-nav reproduce`, on studies shrunk to a few episodes."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from train.cli import main
from train.studies import paper, path_length
from train.studies.running import SizedStudy

TINY = {"episodes": 2, "eval_every": 1, "starts": 2, "tensorboard": False}
REAL = {module: module.STUDY for module in (paper, path_length)}


def shrunk(study):
    def sweeps(size):
        return {
            part: keys
            | TINY
            | ({} if part else {"gamma": (0.5, 0.98) if size.quick else (0.5, 0.9, 0.98)})
            | ({"cells": 20} if part == "slippery" else {})
            for part, keys in study.sweeps(size).items()
        }

    return replace(study, sweeps=sweeps, seeds=3, quick_seeds=2)


@pytest.fixture(scope="module", autouse=True)
def tiny_studies():
    with pytest.MonkeyPatch.context() as patch:
        for module, study in REAL.items():
            patch.setattr(module, "STUDY", shrunk(study))
        yield


@pytest.fixture(scope="module")
def quick_fonts():
    """These reports have the real fonts, as those that workers draw do."""


def reproduce(folder, *flags):
    return main(["reproduce", "--out", str(folder), "--workers", "1", *flags])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    assert reproduce(folder, "--quick") == 0
    return folder


def as_set(value):
    return set(value) if isinstance(value, tuple) else {value}


def test_the_paper_study_is_the_papers_576_runs():
    main_part = REAL[paper].sweeps(
        replace(SizedStudy.of("paper", False, None).size, seeds=REAL[paper].seeds)
    )[""]
    assert (len(main_part["agent"]), len(main_part["gamma"]), main_part["seeds"]) == (6, 12, 8)


@pytest.mark.parametrize("study", REAL.values())
def test_a_quick_study_is_part_of_the_full_one(study):
    size = SizedStudy.of("paper", False, study.seeds).size
    full, quick = study.sweeps(size), study.sweeps(replace(size, quick=True, seeds=study.quick_seeds))
    for part, keys in quick.items():
        assert as_set(keys["gamma"]) <= as_set(full[part]["gamma"]) and keys["seeds"] < full[part]["seeds"]
        assert set(keys.get("ridge", ())) <= set(full[part].get("ridge", ()))
        free = {"gamma": 0, "seeds": 0, "ridge": 0}
        assert keys | free == full[part] | free


def test_the_paper_page_has_every_figure_and_verdict(folder):
    figures = {path.stem for path in (folder / "report").glob("*.svg")}
    assert figures == {
        *("figure-1", "figure-2ab", "figure-2c", "figure-3", "return-gap", "blow-up", "ridge", "chain"),
        *("gamma-range", "error-shape", "added-by-max", "losses", "loss-bound", "without-the-max", "methods"),
        "final-success",
    }
    assert not [name for name in figures if "…" in (folder / f"report/{name}.svg").read_text("utf-8")]
    assert b"/FontFile2" in (folder / "report/figure-3.pdf").read_bytes()  # TrueType, as journals ask
    assert pd.read_csv(folder / "report/verdicts.csv").evidence.count() == 9
    assert pd.read_csv(folder / "report/diagnosis.csv").name.nunique() == 6
    exact = pd.read_csv(folder / "report/exact-loss.csv")
    assert list(exact.bound_mean) == pytest.approx(list(2 * exact.epsilon_mean / (1 - exact.gamma)))
    assert (exact.loss_mean > 0).all()
    assert pd.read_csv(folder / "report/ridge.csv").ridge.tolist()[::3] == [0.0005, 0.05, 0.005]


def test_figure_3_is_the_mean_of_metrics_csv(folder):
    expected = pd.read_csv(folder / "metrics.csv").groupby(["agent", "gamma"]).success_rate.mean()
    figure = pd.read_csv(folder / "report/figure-3.csv").set_index(["agent", "gamma"]).sort_index()
    assert len(figure) == 12
    assert list(figure["mean"]) == pytest.approx(list(expected))


def test_the_first_finding_is_of_the_figure_beside_it_and_a_quick_study_says_so(folder):
    opening = (folder / "report/index.html").read_text("utf-8").partition("<nav>")[0]
    assert re.findall(r'<figure id="(.*?)"', opening) == ["final-success"]
    best = pd.read_csv(folder / "report/final-success.csv").groupby("agent")["mean"].max()
    assert f"{best.max():.2f}." in re.search("<li>(.*?)</li>", opening)[1]
    assert "This is the quick study" in opening


def test_the_largest_share_of_singh_and_yees_bound_is_called_the_largest(folder):
    trials = pd.read_csv(folder / "report/losses.csv").query("task != 'tight' and singh_yee > 0")
    shares = trials.loss / trials.singh_yee
    page = (folder / "report/index.html").read_text("utf-8")
    assert f"{shares.mean():.1%} of that bound on average, and" in page
    assert f"{min(shares.max(), 0.9999):.2%} at the very most" in page


def test_report_rebuilds_the_same_page_on_two_workers(folder, tmp_path, capsys):
    assert main(["report", str(folder), "--out", str(tmp_path), "--workers", "2"]) == 0
    assert (tmp_path / "index.html").read_bytes() == (folder / "report/index.html").read_bytes()
    printed = capsys.readouterr().out
    assert "What was found" in printed and "does best" in printed
    assert printed.endswith(f"{tmp_path / 'index.html'}\n")


def test_an_unfinished_study_gets_no_verdicts(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    for path in sorted((copy / "populations").iterdir())[1:]:
        path.unlink()
    assert main(["report", str(copy), "--workers", "1"]) == 0
    assert "The study is unfinished" in (copy / "report/index.html").read_text("utf-8")
    assert not (copy / "report/verdicts.csv").exists()


def test_a_folder_of_other_work_is_refused(folder, tmp_path, capsys):
    assert reproduce(folder, "--study", "path-length") == 2
    assert "holds the paper study" in capsys.readouterr().err
    (tmp_path / "study.json").write_text("mine")
    assert reproduce(tmp_path) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_more_seeds_continue_a_quick_study_and_shorter_steps_are_longer_paths(tmp_path):
    assert reproduce(tmp_path, "--study", "path-length", "--quick", "--seeds", "1") == 0
    assert set(pd.read_csv(tmp_path / "report/verdicts.csv").verdict) == {"inconclusive"}
    quick = set((tmp_path / "metrics.csv").read_text().splitlines())
    assert reproduce(tmp_path, "--study", "path-length", "--seeds", "2") == 0
    assert quick < set((tmp_path / "metrics.csv").read_text().splitlines())
    assert "--study path-length --seeds 2 --out" in (tmp_path / "report/index.html").read_text("utf-8")
    long_steps, middle, short_steps = pd.read_csv(tmp_path / "report/measured-error.csv").path_length[:3]
    assert short_steps > 1.5 * middle > 2 * long_steps
