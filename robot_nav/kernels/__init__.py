"""Compiled inner loops. They check nothing: the modules above them do."""
