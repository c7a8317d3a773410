"""What was measured, with what, and what was seen."""
