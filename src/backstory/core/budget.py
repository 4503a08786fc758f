"""Token counting and truncation for text that is sent to a model."""


def count_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 3


def truncate_to_tokens(text: str, max_tokens: int) -> str:
    """Return the prefix of `text` that fits in `max_tokens`, with an ellipsis if it was truncated."""
    if count_tokens(text) <= max_tokens:
        return text
    return text.encode(errors="replace")[: max(0, max_tokens - 1) * 3].decode(errors="ignore") + "…"
