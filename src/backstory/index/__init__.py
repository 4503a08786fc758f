"""The repository index: one agent-written entry line for each file and database table."""
