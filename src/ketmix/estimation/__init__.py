"""Bayesian estimation: studies of measurement schemes, and tomography from counts."""
