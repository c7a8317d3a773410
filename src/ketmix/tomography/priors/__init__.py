"""Priors over states, and how the default is fitted."""
