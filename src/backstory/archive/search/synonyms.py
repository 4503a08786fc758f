"""Everyday words and abbreviations that programmers use for the same thing."""

from functools import cache

from backstory.core.tokenizer import get_analyzer

_GROUPS = """
    folder directory dir, config configuration settings, option flag, argument arg parameter, remove delete,
    repo repository, doc documentation, env environment, auth authentication login, db database,
    mac macos darwin, js javascript, ts typescript, regex regexp, dependency dep, temporary temp tmp,
    hang stuck block freeze, crash panic, slow performance latency, timeout deadline, blank empty,
    duplicate repeated twice dedup, old stale outdated, skip exclude omit ignore, start launch startup,
    stop abort cancel interrupt, tidy clean cleanup, name label, ticket issue,
    stats metrics telemetry analytics,
    person user author, conversation session chat, wrong incorrect, missing absent, show display print,
    save store persist, raise increase bump, lower reduce decrease, limit max maximum cap,
    secret credential, flaky intermittent, concurrent parallel, undo revert rollback, big large huge,
    check validate verify, find detect discover, pick choose select, resume restore, copy clone
"""


def get_synonyms(stems: tuple[str, ...]) -> list[str]:
    return _load_synonyms().get(" ".join(stems), [])


@cache
def _load_synonyms() -> dict[str, list[str]]:
    groups = ((group.split(), get_analyzer().analyze(group)) for group in _GROUPS.split(","))
    return {
        stem: [other for other in words if other != word]
        for words, stems in groups
        for word, stem in zip(words, stems, strict=True)
    }
