"""Signals and locks."""
