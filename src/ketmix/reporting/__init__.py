"""Results as summaries, saved files and pages."""
