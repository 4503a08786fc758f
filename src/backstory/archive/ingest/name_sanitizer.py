"""Redacts the short values that many sessions repeat: directories, branches, models and projects."""

from functools import lru_cache

from backstory.core.redaction import sanitize_text

sanitize_name = lru_cache(maxsize=1024)(sanitize_text)
