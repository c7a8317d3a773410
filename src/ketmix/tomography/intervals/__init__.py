"""Intervals that hold for every state, from the counts alone. docs/methods.md derives them."""
