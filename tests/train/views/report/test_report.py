"""`robot-nav report` on real, tiny folders."""

import base64
import re
import warnings
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robot_nav
import train
from train.cli import main
from train.running.loop import Loop
from train.views.figures import overview
from train.views.report import sweep_page
from train.views.report.outcome import texts

TINY = {"agent": "tabular", "seeds": 3, "episodes": 4, "eval_every": 2, "starts": 3, "gamma": 0.9}


def trained(folder, **keys):
    train.run(TINY | {"out": folder, "workers": 1, "tensorboard": False} | keys)
    return folder


def report(folder, *flags):
    assert main(["report", *flags, str(folder), "--workers", "1"]) == 0
    return (folder / "report/index.html").read_text("utf-8")


def texts_of(svg):
    return [(node.text or "").strip() for node in ElementTree.parse(svg).findall(".//{*}text")]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    options = {"gamma": [0.99, 0.995, 0.999], "rule": ["max", "mellowmax"], "omega": [2, 3, 10]}
    folder = trained(tmp_path_factory.mktemp("swept"), **options)
    report(folder)
    return folder


def test_the_means_and_intervals_are_those_of_metrics_csv(swept):
    metrics, curves = pd.read_csv(swept / "metrics.csv"), pd.read_csv(swept / "report/learning-1.csv")
    assert len(curves) == 4 * 3 * 3 * 2
    by_point = metrics.groupby(["variant", "gamma", "episode"])
    for row in curves.itertuples():
        values = by_point.get_group((row.variant, row.gamma, row.episode))[row.measure]
        assert row.mean == pytest.approx(values.mean())
        if row.measure == "return_gap":
            half_width = stats.t.ppf(0.975, 2) * values.sem() or np.nan  # none if all seeds agree
            assert (row.low, row.high) == pytest.approx(
                (row.mean - half_width, row.mean + half_width), nan_ok=True
            )
    summary = pd.read_csv(swept / "report/summary.csv").set_index(["variant", "gamma"]).sort_index()
    expected = metrics.groupby(["variant", "gamma"]).return_gap.mean()
    assert list(summary.return_gap_mean) == pytest.approx(list(expected))


def test_the_page_is_self_contained_and_offers_each_figure_as_svg_pdf_and_csv(swept):
    page = (swept / "report/index.html").read_text("utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    figures = re.findall(r'<figure id="([^"]*)">', page)
    assert figures == ["gamma-1", "by-omega-1", "agents-1", "column", "learning-1"]
    downloads = dict(re.findall(r'download="([^"]*)" href="[^,]*,([^"]*)"', page))
    for name in figures:
        for kind, start in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("csv", b"name,")):
            content = base64.b64decode(downloads[f"{name}.{kind}"])
            assert content.startswith(start)
            assert content == (swept / f"report/{name}.{kind}").read_bytes()


def test_close_gammas_stay_distinct(swept):
    assert {"0.99", "0.995", "0.999"} <= set(texts_of(swept / "report/gamma-1.svg"))


def test_a_swept_number_is_an_axis_and_the_other_variant_a_baseline(swept):
    rows = pd.read_csv(swept / "report/by-omega-1.csv")
    assert set(rows[rows.line == "tabular rule=mellowmax"].value) == {2, 3, 10}
    assert rows[rows.line == "tabular rule=max"].value.isna().all()
    assert {"omega", "tabular rule=max", "γ = 0.995"} <= set(texts_of(swept / "report/by-omega-1.svg"))


def test_the_overview_shows_what_varied(swept, tmp_path):
    by_gamma = overview(train.Results.read(swept), ["q_error"])
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in by_gamma.axes] == [("γ", "error of Q")]
    by_number = overview(train.Results.read(trained(tmp_path / "a", bins=[2, 3, 7])))
    assert list(by_number.axes[0].lines[0].get_xdata()) == [2, 3, 7]
    by_choice = overview(train.Results.read(trained(tmp_path / "b", rule=["max", "double"])))
    assert by_choice.axes[0].get_xlabel() == "episode"
    with pytest.raises(ValueError, match="overestimation"):
        overview(train.Results.read(swept), ["overestimaton"])


def test_a_strangers_names_stay_text(tmp_path):
    folder = trained(tmp_path / "<i>folder", variants={"first": {}, "second": {"bins": 3}}, gamma=[0.5, 0.9])
    manifest = folder / "run.json"
    text = manifest.read_text("utf-8").replace('"first"', '"a<b>../$\\\\x$\\u001b"')
    manifest.write_text(text.replace('"python": "', '"python": "<script>'), "utf-8")
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attrs: tags.add(tag)
    parser.feed(page := report(folder))
    assert not tags & {"script", "i"}
    assert "tabular a&lt;b&gt;../$\\x$\ufffd" in page
    assert "tabular a<b>../$\\x$\ufffd" in texts_of(folder / "report/gamma-1.svg")
    assert all(re.fullmatch(r"[\w.-]+", path.name, re.ASCII) for path in (folder / "report").iterdir())


def test_a_linked_report_folder_is_refused_and_out_goes_elsewhere(tmp_path):
    folder = trained(tmp_path / "run", eval_every=0)
    (folder / "report").symlink_to(tmp_path)
    assert main(["report", str(folder)]) == 2
    assert main(["report", str(folder), "--out", str(tmp_path / "page")]) == 0
    assert "No run has been evaluated" in (tmp_path / "page/index.html").read_text("utf-8")


def test_what_is_no_run_folder_is_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "not a run folder" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_one_seed_of_an_unfinished_sweep_has_no_interval(tmp_path):
    trained(tmp_path, bins=[2, 3], seeds=1)
    max((tmp_path / "populations").iterdir()).unlink()
    assert "Training is unfinished" in report(tmp_path)
    (row,) = pd.read_csv(tmp_path / "report/summary.csv").itertuples()
    assert row.q_error_mean > 0 and np.isnan(row.q_error_low)


def test_diverged_runs_are_counted_in_tables_and_figures(tmp_path):
    trained(tmp_path, agent="rbf-linear", learning_rate=[0.01, 1e30], seeds=2)
    page = report(tmp_path, "--errors")
    summary = pd.read_csv(tmp_path / "report/summary.csv")
    assert list(summary.diverged) == [0, 2]
    assert summary.success_rate_mean[1] == 0 and np.isnan(summary.overestimation_mean[1])
    for name in ("agents-1", "by-learning_rate-1", "learning-1", "loss-bound"):
        assert any("×2" in text for text in texts_of(tmp_path / f"report/{name}.svg")), name
    assert list(pd.read_csv(tmp_path / "report/ranking.csv").q_error_rank) == [1, 2]
    assert "the 1 agent measured" in page
    assert "all the same" not in page  # four episodes teach nothing


def test_another_task_shows_only_what_can_be_known_on_linear_axes(tmp_path):
    trained(tmp_path, env="CartPole-v1", agent="sigmoid", gamma=[0.9, 0.99], seeds=2)
    report(tmp_path)
    assert set(pd.read_csv(tmp_path / "report/learning-1.csv").measure) == {"return", "return_gap"}
    assert {"return", "return gap"} <= set(texts_of(tmp_path / "report/gamma-1.svg"))
    assert main(["report", str(tmp_path), "--errors"]) == 2


def test_a_plugin_is_needed_only_to_load_agents(tmp_path, capsys):
    plugin = tmp_path / "mine.py"
    plugin.write_text("def average(q):\n    return q.mean(-1)\n")
    folder = trained(tmp_path / "run", rule="average", plugin=plugin)
    assert "rule=average" in report(folder)
    assert main(["report", str(folder), "--errors", "--workers", "1"]) == 2
    assert "--plugin" in capsys.readouterr().err
    assert "Measured error" in report(folder, "--errors", "--plugin", str(plugin))


def test_several_folders_are_reported_as_one_and_only_read(tmp_path):
    folders = [
        trained(tmp_path / "plain"),
        trained(tmp_path / "cured", rule="double", seeds=4),
        trained(tmp_path / "short-sighted", rule="maxmin", gamma=0.5),
    ]
    before = {path: path.stat().st_mtime_ns for folder in folders for path in (folder, *folder.rglob("*"))}
    assert main(["report", *map(str, folders), "--out", str(tmp_path / "all"), "--workers", "1"]) == 0
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert list(pd.read_csv(tmp_path / "all/summary.csv").variant) == [
        "rule=max",
        "rule=double",
        "rule=maxmin",
    ]
    ranking = pd.read_csv(tmp_path / "all/ranking.csv")
    assert (set(ranking.variant), set(ranking.runs)) == ({"rule=max", "rule=double"}, {3})
    page = (tmp_path / "all/index.html").read_text("utf-8")
    assert "same task, γ and 4 episodes): tabular rule=maxmin at γ = 0.5." in page
    assert "1 seed that its rivals lack): tabular rule=double at γ = 0.9." in page


def test_the_errors_on_a_finite_task_are_exact(tmp_path):
    folder = trained(tmp_path, env="MaximizationBias-v0", agent="q-learning", episodes=20, seeds=1)
    report(folder, "--errors")
    agent, q_star = train.load(folder), robot_nav.exact_q(gym.make("MaximizationBias-v0"), 0.9)
    errors = np.abs(agent.q_values([0, 1]) - q_star(np.array([0, 1])))
    (row,) = pd.read_csv(folder / "report/exact-loss.csv").itertuples()
    assert row.epsilon_mean == pytest.approx(errors[np.isfinite(errors)].max())
    assert row.loss_mean == pytest.approx(0.09 * (agent.q_values(0)[:2].argmax() == 0))


def test_cost_is_the_time_of_a_step_and_survives_lengthening(tmp_path, monkeypatch):
    """The clock moves only inside the loop: by 3 ms for each step of each run."""
    now, train_until = [0.0], Loop.train

    def slowly(loop, until):
        before = loop.tallies.env_steps.sum()
        train_until(loop, until)
        now[0] += 0.003 * (loop.tallies.env_steps.sum() - before)

    monkeypatch.setattr(Loop, "train", slowly)
    monkeypatch.setattr("time.thread_time", lambda: now[0])
    sweep = {"env": "NoisyGrid-v0", "agent": "q-learning", "gamma": 0.9, "epsilon": [0.1, 0.2], "seeds": 2}
    for steps in (200, 201):  # The one step that is added is not timed.
        train.run(sweep | {"steps": steps, "workers": 1, "tensorboard": False, "out": tmp_path})
    report(tmp_path)
    assert list(pd.read_csv(tmp_path / "report/ranking.csv").cost) == pytest.approx([3000, 3000])


def test_a_wrapped_robot_is_reported_as_another_task(tmp_path):
    env = gym.wrappers.TransformReward(gym.make("RobotNav-v0"), lambda reward: 2 * reward)
    with warnings.catch_warnings(action="ignore"):
        results = train.run(
            env=env, agent="dqn", gamma=0.9, seeds=2, episodes=2, starts=2, workers=1, out=tmp_path
        )
    assert results.frame()["return"].notna().all()
    assert main(["report", str(tmp_path)]) == 0
    assert main(["report", str(tmp_path), "--plugin", "mine.py"]) == 2


def test_the_page_opens_with_what_was_found_and_the_terminal_says_it_too(swept, capsys):
    (found,) = re.findall(r"What was found</h3><ul>\s*<li>(.*?)</li>", report(swept).partition("<nav>")[0])
    assert "has not learned the task" in found
    assert f"only {pd.read_csv(swept / 'report/summary.csv').success_rate_mean.min():.2f}" in found
    assert found.partition(", and")[0] in capsys.readouterr().out


@pytest.mark.parametrize("order", [1, -1])
def test_a_sweep_and_its_diagnosis_count_each_run_once(tmp_path, order):
    ways = {"as-is": {}, "oracle-choice": {"oracle": "choice"}, "oracle-value": {"oracle": "value"}}
    folders = [trained(tmp_path / "sweep", seeds=2), trained(tmp_path / "diagnosis", seeds=2, variants=ways)]
    assert (
        main(["report", *map(str, folders[::order]), "--out", str(tmp_path / "both"), "--workers", "1"]) == 0
    )
    assert "6 runs on" in (tmp_path / "both/index.html").read_text("utf-8")
    assert list(pd.read_csv(tmp_path / "both/summary.csv").runs) == [2, 2, 2]
    assert (tmp_path / "both/diagnosis.csv").exists() and not (tmp_path / "both/ranking.csv").exists()


def test_a_diagnosis_without_oracle_choice_withholds_the_max_on_its_page(tmp_path):
    page = report(trained(tmp_path, variants={"as-is": {}, "oracle-value": {"oracle": "value"}}))
    assert "<h1>Diagnosis" in page and "part is withheld" in page
    failure = pd.read_csv(tmp_path / "report/diagnosis.csv").iloc[0]
    assert failure["max"] == "withheld"
    assert failure.target_mean + failure.fit_mean == pytest.approx(failure.total_mean)


def test_runs_by_steps_and_runs_by_episodes_are_reported_apart(tmp_path):
    trained(tmp_path, bins=[2, 3])
    by_steps = {key: value for key, value in TINY.items() if key != "episodes"} | {
        "steps": 100,
        "eval_every": 10,
    }
    train.run(by_steps, bins=[2, 3], out=tmp_path, workers=1, tensorboard=False)
    page = report(tmp_path)
    assert "after 4 episodes or 100 steps of training" in page and "over the last 20 of 100 steps" in page
    ranking = pd.read_csv(tmp_path / "report/ranking.csv").fillna(0)
    assert ranking[["group", "episodes"]].values.tolist() == [[1, 4]] * 2 + [[2, 0]] * 2
    ends = pd.read_csv(tmp_path / "metrics.csv").groupby(["variant", "seed"]).env_steps.max()
    assert list(ranking.steps) == list(ends.groupby("variant").mean().round()[ranking.variant])
    last = pd.read_csv(tmp_path / "metrics.csv").query(
        "variant.str.contains('clock=step') and env_steps > 80"
    )
    summary = pd.read_csv(tmp_path / "report/summary.csv").dropna(subset="step")
    assert list(summary.q_error_mean) == pytest.approx(list(last.groupby("variant").q_error.mean()))
    for clock, other in (("step", "episode"), ("episode", "step")):
        assert {clock, other} & set(texts_of(tmp_path / f"report/learning-1-{clock}s.svg")) == {clock}


def test_the_page_tells_of_wrong_values_behind_a_good_policy(swept, monkeypatch):
    def made_up(curve):
        values, is_wrong = curve.values.copy(), curve.gamma == 0.995 and curve.arm.settings.rule == "max"
        values[..., curve.columns.index("success_rate")] = 0.9
        values[..., curve.columns.index("overestimation")] = 1.8 * is_wrong + np.array([[-0.01], [0], [0.01]])
        return replace(curve, values=values)

    results = train.Results.read(swept)
    curves = [made_up(each) for each in results.curves()]
    monkeypatch.setattr(train.Results, "curves", lambda _: curves)
    (told,) = [each for each in texts(sweep_page.build(results).html, "li") if "does well" in each]
    assert "γ = 0.995" in told and told.endswith("its overestimation is 1.80 [1.78, 1.82].")
