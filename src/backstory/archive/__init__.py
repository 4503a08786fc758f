"""What happened: agent logs, kept as plain chunks and searched."""
