"""Files of the Kwiat laboratory's Quantum-Tomography."""
