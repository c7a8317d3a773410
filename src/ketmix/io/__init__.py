"""Files: users' states and counts, and saved results."""
