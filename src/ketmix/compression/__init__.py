"""Blind single-copy compression through k qubits."""
