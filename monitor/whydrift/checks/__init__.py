"""Checks, which read panes and say what has changed."""
