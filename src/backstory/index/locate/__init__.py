"""Ranking files for a task, from their paths, index entries, symbols and text."""
