"""One module per agent program. Each satisfies `protocol.Host`."""

from backstory.setup.hosts import claude, codex, cursor, gemini, opencode, qoder
from backstory.setup.hosts.protocol import Host

HOSTS: dict[str, Host] = {
    "claude": claude,
    "codex": codex,
    "gemini": gemini,
    "opencode": opencode,
    "cursor": cursor,
    "qoder": qoder,
}
