"""Indicators, their baseline in the reference, and the verdict on a window."""
