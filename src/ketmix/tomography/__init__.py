"""From counts to a state, with intervals."""
