"""One module per engine. Each has `read_catalog(source, location)` and imports its own driver."""
