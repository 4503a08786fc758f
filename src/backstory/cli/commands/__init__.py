"""One module per command.

Each has `configure(parser)`, which adds its arguments, and `run(args) -> int | None`, which returns the
exit code. Its docstring is its help: a description, then `Examples:`.
"""
