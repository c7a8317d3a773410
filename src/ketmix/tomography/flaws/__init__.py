"""Drift, unequal detectors and wave-plate errors, fitted where the counts show them."""
