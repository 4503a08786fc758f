"""The demonstration: a packaged example, and the commands that are run on it."""
