"""What is proved about a compression problem."""
