"""Curves made by hand, so that what a summary should say is known, and two short cuts."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from agents.options import Settings
from robot_nav import World
from robot_nav.copies import has_plain_wrappers
from robot_nav.measures.declared import MEASURES
from train.config.plan import Arm
from train.store.curve import Curve
from train.tasks import env_source, probe
from train.tasks.robot import RobotTask


@pytest.fixture(scope="session", autouse=True)
def stock_envs_are_probed_once():
    """Gymnasium's envs are the same in every test, and playing one for a few thousand steps takes up to a second."""
    found, play_anew = {}, probe.probe

    def remembering(name, make_env):
        with make_env() as env:
            is_stock = type(env.unwrapped).__module__.startswith("gymnasium.") and has_plain_wrappers(env)
        if not is_stock:
            return play_anew(name, make_env)
        if (key := env_source.pickled(make_env)) not in found:
            with warnings.catch_warnings(record=True, action="always") as said:
                found[key] = play_anew(name, make_env), said
        result, said = found[key]
        for each in said:
            warnings.warn(each.message, stacklevel=2)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe, "probe", remembering)
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_fonts():
    """Embedding TrueType in PDFs takes two fifths of a report's time. A file that needs it overrides this fixture."""
    from train.views.figures.canvas import _STYLE

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_STYLE, "pdf.fonttype", 3)
        yield


@dataclass(frozen=True)
class BoundedTask(RobotTask):
    bounds: tuple = (-1.0, 1.0)

    def return_bounds(self, gamma):
        return self.bounds


@pytest.fixture
def curve():
    """Makes a curve from columns of shape (seeds, evaluations), with an evaluation every 10 episodes."""

    def make(name="a", gamma=0.9, bounds=(-1.0, 1.0), env="RobotNav-v0", oracle="none", **columns):
        seeds, evaluations = shape = np.broadcast_shapes((1, 1), *map(np.shape, columns.values()))
        episodes = 10 * np.arange(1, evaluations + 1)
        columns = dict.fromkeys(MEASURES, np.nan) | {"diverged": 0, "env_steps": 10 * episodes} | columns
        values = np.stack(
            [np.broadcast_to(np.array(each, float), shape) for each in columns.values()], axis=-1
        )
        task = BoundedTask(env, 60, None, World(), bounds)
        arm = Arm(name, "", Settings({"oracle": oracle}), task, eval_every=10, starts=20, device="cpu")
        return Curve(arm, gamma, tuple(range(seeds)), episodes, values, tuple(columns), episodes[-1])

    return make


@pytest.fixture(scope="session")
def words():
    """Gives the plain text that a macro of a page's template makes of its arguments."""
    from train.views.report.page import Page

    environment = Page().environment()
    return lambda template, macro, *args: getattr(environment.get_template(template).module, macro)(
        *args
    ).striptags()
