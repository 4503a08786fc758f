"""The `[hooks]` table of the user's settings."""

from msgspec import Struct


class HookSettings(Struct, forbid_unknown_fields=True):
    prompt: bool = True  # whether the prompt hook adds passages from history
