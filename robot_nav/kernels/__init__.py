"""Compiled inner loops. They check nothing: the modules above them do.

All compiled code belongs in this folder, whose sources `robot_nav.jit` watches for edits.
"""
