import os
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

from robot_nav import World
from robot_nav.rendering import Renderer, Window, scene

ID = "robot_nav:RobotNav-v0"
PICTURE = np.full((40, 60, 3), 200, np.uint8)


@pytest.fixture(autouse=True)
def dummy_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.quit()


def colour_at(frame, x, y):
    """Worked out apart from the renderer: x to the right and y up, inside the walls."""
    span = len(frame) - 2 * scene.WALL_PIXELS
    return tuple(frame[scene.WALL_PIXELS + int((1 - y) * span), scene.WALL_PIXELS + int(x * span)])


def test_a_frame_shows_everything_where_it_is():
    world = World(goal=(0.2, 0.7), obstacle=(0.7, 0.6), step_length=0.1)
    frame = Renderer(world).frame((0.5, 0.2, 0.0), [(0.3, 0.2), (0.5, 0.2)])
    assert (frame.shape, frame.dtype) == ((512, 512, 3), np.uint8)
    assert tuple(frame[0, 0]) == scene.WALL
    for point, colour in {
        (0.2, 0.75): scene.GOAL,
        (0.77, 0.67): scene.OBSTACLE,
        (0.9, 0.9): scene.FLOOR,
        (0.35, 0.2): scene.TRAIL,
        (0.492, 0.2): scene.ROBOT,
        (0.6, 0.2): scene.MOVE,
        (0.5, 0.25): scene.MOVE,
        (0.5, 0.15): scene.MOVE,
    }.items():
        assert_allclose(colour_at(frame, *point), colour, atol=4, err_msg=str(point))


def test_a_click_on_a_point_finds_that_point():
    renderer = Renderer(World(), 300)
    assert_allclose(renderer.from_pixels(renderer.to_pixels((0.2, 0.9))), (0.2, 0.9), atol=1 / 500)


def test_frames_share_no_memory():
    renderer = Renderer(World())
    first = renderer.frame((0.2, 0.2, 1.0))
    kept = first.copy()
    renderer.frame((0.7, 0.2, 0.0))[:] = 0
    assert_array_equal(first, kept)
    assert_array_equal(renderer.frame((0.2, 0.2, 1.0)), kept)


def test_rendering_without_a_display_prints_nothing():
    script = (
        f"import gymnasium as gym; gym.make('{ID}', render_mode='human').reset();"
        f"env = gym.make('{ID}', render_mode='rgb_array'); env.reset(); assert env.render().std() > 10"
    )
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_every_render_mode():
    check_env(gym.make(ID, render_mode="rgb_array").unwrapped)


def test_closing_one_window_leaves_the_other_and_the_users_events():
    first, second = Window("first", 1000), Window("second", 1000)
    first.show(PICTURE)
    second.show(PICTURE)
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.K_a))
    pygame.event.post(pygame.Event(pygame.WINDOWCLOSE, window=first._native))
    second.show(PICTURE // 2)
    first.show(PICTURE)
    assert (first.closed, second.closed) == (True, False)
    assert second._native.get_surface().get_at((5, 5))[:3] == (100, 100, 100)
    assert len(pygame.event.get(pygame.KEYDOWN)) == 1


@pytest.mark.parametrize("stop", [pygame.quit, pygame.display.quit])
def test_a_window_outlives_another_env_that_stops_pygame(stop):
    window = Window("ours", 1000)
    window.show(PICTURE)
    stop()
    window.show(PICTURE // 2)
    assert window._native.get_surface().get_at((5, 5))[:3] == (100, 100, 100)


def test_a_window_keeps_its_frame_rate():
    window, started = Window("paced", 50), time.monotonic()
    for _ in range(6):
        window.show(PICTURE)
    assert time.monotonic() - started >= 5 / 50


def test_a_resized_window_scales_frames_and_clicks():
    window = Window("resized", 1000)
    window.show(PICTURE)
    window._native.size = (200, 80)
    window.wait()  # SDL's own event, unlike a posted one, is queued under the desktop's type.
    assert window._native.get_surface().get_at((150, 70))[:3] == pytest.approx((200,) * 3, abs=4)
    assert_allclose(window.to_frame((100, 40)), (30, 20))
    assert_allclose(window.to_frame((40, 0)), (0, 0))
