"""The two papers' figures and tables."""
