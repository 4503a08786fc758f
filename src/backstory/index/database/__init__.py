"""Schema evidence for table entries. Only `engines` opens connections, and only `introspection` calls it."""
