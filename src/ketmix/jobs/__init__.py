"""Tasks with plain options, and sweeps of them that resume."""
