"""The archive shared on an OpenSearch cluster. Nothing here is loaded unless a command asks for the team."""
