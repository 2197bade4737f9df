"""A mixture as users hold it: prediction, sampling and its file."""
