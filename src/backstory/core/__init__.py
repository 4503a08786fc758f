"""Plumbing that every part shares."""
