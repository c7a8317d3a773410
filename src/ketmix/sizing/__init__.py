"""The fewest ancillas, and the fewest latent qubits, that will do."""
