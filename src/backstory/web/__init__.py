"""The local, read-only page."""
