"""Figures of many qubits from random or few settings, with no dense state."""
