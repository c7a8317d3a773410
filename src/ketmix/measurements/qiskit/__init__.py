"""qiskit-experiments' data, live or as JSON."""
