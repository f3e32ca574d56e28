"""Cutting a stream into panes and windows, and sampling them."""
