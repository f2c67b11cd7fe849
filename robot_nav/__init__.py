"""Thrun and Schwartz's robot task as a Gymnasium environment, with exact Q*."""

from robot_nav.world import World

__all__ = ["World"]
