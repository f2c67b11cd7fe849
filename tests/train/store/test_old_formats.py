"""Folders that each released version made. Each holds `expected.json`: its command, and Q-values as that gave them."""

import contextlib
import csv
import io
import json
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import train
import train.api  # before any test replaces what it imports
from train.cli import main
from train.errors import UserError
from train.store import folder as folder_module

pytestmark = pytest.mark.filterwarnings("ignore:.* keeps the settings", "ignore:interrupted.* is missing")
FORMAT_1 = [
    "agents",
    "rules",
    "variants",
    "lake",
    "pole",
    "plugin",
    "interrupted",
    "refused",
    "bins",
    "clashing",
]
FORMAT_2 = ["agents", "oracle", "taxi", "pole", "plugin", "converted"]


@pytest.fixture(autouse=True)
def old_folders(tmp_path, monkeypatch, request):
    version = request.node.callspec.params["version"]
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / f"format-{version}.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def of_formats(*versions):
    return pytest.mark.parametrize("version", versions)


def expected(name):
    return json.loads(Path(name, "expected.json").read_text())


def command(name, **changes):
    return expected(name)["command"] | {"out": name} | changes


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def files(name):
    return {path: path.read_bytes() for path in Path(name).rglob("*") if path.is_file()}


def assert_same_values(name):
    for each in expected(name)["values"]:
        agent = train.load(name, **each["run"], plugin=command(name).get("plugin"))
        np.testing.assert_allclose(agent.q_values(each["observations"]), each["q"], rtol=1e-4, atol=1e-5)


def assert_holds(now, before):
    kept = {tuple(row[column] for column in before[0]) for row in now}
    assert [row for row in before if tuple(row.values()) not in kept] == []


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, name) for name in FORMAT_1] + [(2, name) for name in [*FORMAT_2, "sb3", "cures"]],
)
def test_it_opens_whole_without_being_written_to(version, name):
    before = files(name)
    assert_holds(rows(train.Results.read(name).csv().decode()), rows(Path(name, "metrics.csv").read_text()))
    assert_same_values(name)
    assert files(name) == before


@of_formats(2)
@pytest.mark.parametrize("name", FORMAT_2)
def test_its_runs_go_on_as_the_released_version_went_on(version, name):
    if name == "taxi" and command(name)["env"] not in gym.registry:
        pytest.skip("this Gymnasium has another version of Taxi than the folder was trained on")
    old, place = (
        train.Results.read(name).plan,
        {"out": name, "plugin": command(name).get("plugin"), "workers": 1},
    )
    train.run(command(name, episodes=5, seeds=1, gamma=0.9))  # which splits them
    train.run(command(name, episodes=5))
    results = train.run(Path(name, "resolved.toml"), episodes=6, tensorboard=False, **place)
    assert (results.plan.arms, results.plan.runs) == (old.arms, old.runs)
    then = pd.read_csv(Path(name, "longer.csv"))
    pd.testing.assert_frame_equal(
        pd.read_csv(io.BytesIO(results.csv()))[then.columns], then, rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize(("version", "name"), [(1, "lake"), (1, "variants"), (2, "sb3"), (2, "cures")])
def test_runs_of_an_algorithm_that_has_changed_are_kept_beside_new_ones(version, name):
    before, old = train.Results.read(name), command(name)
    with pytest.warns(UserWarning, match="has changed since.* new runs stand beside them"):
        results = train.run(old | {"episodes": old["episodes"] + 1})
    assert len(results.plan.runs) == 2 * len(before.plan.runs)
    for now, then in zip(results.curves(), before.curves(), strict=False):
        np.testing.assert_array_equal(now["max_q"], then["max_q"])


@of_formats(2)
def test_they_serve_as_they_are_if_no_more_is_asked_for(version):
    assert train.run(command("sb3")).plan.runs == train.Results.read("sb3").plan.runs
    assert_same_values("sb3")


@of_formats(1)
def test_a_report_of_an_old_and_a_new_folder_tells_their_agents_apart(version):
    train.run(command("agents", agent="sigmoid", bins=None, out="new"))
    names = [arm.name for arm in train.Results.read("agents", "new").plan.arms if arm.agent == "sigmoid"]
    assert [name.split()[-1] for name in names] == ["version=1", "version=2"]


@of_formats(1)
def test_it_reports_and_evaluates_without_being_written_to(version):
    before = files("interrupted")
    assert main(["report", "interrupted", "--out", "page", "--workers", "1"]) == 0
    assert main(["evaluate", "interrupted", "--agent", "sigmoid", "--starts", "3", "--workers", "1"]) == 0
    assert files("interrupted") == before


@of_formats(2)
def test_a_migration_that_is_cut_short_at_any_write_loses_nothing(version, monkeypatch):
    write = folder_module.write_whole
    shutil.copytree("pole", "original")
    whole = train.run(command("pole", episodes=4)).csv()
    for allowed in range(4):
        shutil.rmtree("pole")
        shutil.copytree("original", "pole")
        budget = iter(range(allowed))

        def write_or_die(*args, budget=budget):
            if next(budget, None) is None:
                raise KeyboardInterrupt
            write(*args)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(folder_module, "write_whole", write_or_die)
            train.run(command("pole", episodes=4, seeds=1))
        assert_same_values("pole")
        assert train.run(command("pole", episodes=4)).csv() == whole
        assert len(list(Path("pole/populations").iterdir())) == len(
            train.Results.read("pole").plan.populations
        )
    assert json.loads(Path("pole/run.json").read_text())["format"] == 3


@of_formats(1)
@pytest.mark.parametrize(
    ("name", "file", "edit"),
    [("plugin", "mine.py", ("-2]", "-3]")), ("clashing", "clash.py", ("0.5 * q.max", "0.4 * q.max"))],
)
def test_its_plugin_may_not_have_changed(version, name, file, edit):
    Path(file).write_text(Path(file).read_text().replace(*edit))
    with pytest.raises(UserError, match="has changed"):
        train.load(name, **expected(name)["values"][-1]["run"], plugin=file)
