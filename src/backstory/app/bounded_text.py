"""Collects lines of output up to a byte limit and a line limit."""


class BoundedText:
    def __init__(self, max_bytes: int, max_lines: int) -> None:
        self.texts: list[str] = []
        self._remaining_bytes, self._remaining_lines = max_bytes, max_lines

    def try_add(self, text: str) -> bool:
        """Add `text` and return True if all of it fits."""
        if self.get_fitting_prefix(text) != text or min(self._remaining_bytes, self._remaining_lines) <= 0:
            return False
        self.texts.append(text)
        self._remaining_bytes -= len(text.encode(errors="replace")) + 1
        self._remaining_lines -= text.count("\n") + 1
        return True

    def get_fitting_prefix(self, text: str) -> str:
        remaining_bytes = max(self._remaining_bytes, 0)
        prefix = text[:remaining_bytes].encode(errors="replace")[:remaining_bytes].decode(errors="ignore")
        return text[: len("\n".join(prefix.split("\n")[: max(self._remaining_lines, 0)]))]
