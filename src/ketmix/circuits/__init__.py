"""From channels to verified Qiskit circuits.

Matrices here follow Qiskit: qubit 0 is the least significant bit of an index.
"""
