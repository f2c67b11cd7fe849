"""Pictures of the task, and a window to show them in. Frames are uint8 RGB arrays and need no display."""

import os

# Both are read once, as pygame starts. SDL would turn SIGTERM into an event that a training script never reads.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

from robot_nav.rendering.scene import Frame, Renderer, surface_of
from robot_nav.rendering.window import Window, has_display

__all__ = ["Frame", "Renderer", "Window", "has_display", "surface_of"]
