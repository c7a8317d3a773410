"""Optimisation and sampling, with no physics."""
