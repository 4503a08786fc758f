"""The story of a file or table, from the index, the records, the archive and Git."""
