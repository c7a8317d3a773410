"""What is proved about a compression problem, and the narrowest ways to solve it."""
