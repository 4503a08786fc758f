"""Classify variable, field and flag names that denote secrets."""

from functools import lru_cache

from backstory.core.secret_rules.rule import get_re2, get_regex
from backstory.core.secret_rules.values import is_placeholder, is_secret_value

# Secret kinds and the last words of their names. The first matching row applies. The kind also selects
# the checks on the value: see `values.is_secret_value`.
_NAME_SUFFIX_KINDS = (
    ("", "(?:public|pub|publishable|site|page|next|prev|continuation|cursor|sync|idempotency) (?:key|token)"),
    ("", "(?:cache|primary|foreign|sort|partition|object|row|hash|host|gpg|lock|dedupe?|websocket) key"),
    ("", "(?:old ?pwd|(?:first|second|last|next|single|one|multi|render|low|high|by|com|sur|must) ?pass)"),
    (
        "password",
        r"\w*(?:password|passwd|pass ?phrase|passcode)|\w+ (?:pass|pwd|pw)|pwd?|pswd|psk|mnemonic|seed phrase"
        r"|(?:card|sim|admin|user|hsm|token|security) pin|(?:snmp|ro|rw|read|write) ?community",
    ),
    (
        "password",
        "(?:db|pg|ssh|smtp|admin|root|user|key|store|require|bind|mail|ftp|sql|redis|ldap|proxy|auth)"
        "(?:pass|pwd|pw)|masterauth",
    ),
    ("secret", r"\w*secret(?: ?(?:access )?key(?: base)?)?"),
    ("api_key", r"\w*api ?keys?"),
    ("key", r"(?:access|private|priv|signing|encryption|master|license|account|app|auth|client|admin) ?key"),
    ("key", r"(?:shared|subscription|service|role|consumer|session|hmac|aes|jwt|preshared|deploy) ?key"),
    ("token", r"\w*token"),
    (
        "credential",
        r"\w*auth|authorization|credentials?|creds|pass|pat|hmac|seed|encrypt|plaintext|sk|sas|salt|pepper"
        r"|license|secret id|bearer|cookie|\w*sessid",
    ),
    ("unknown_key", "key|key (?:data|string|material)"),
)
# Rejects most names in one pass, without compiling each row's pattern.
_ANY_NAME_SUFFIX = f"(?:^| )(?:{'|'.join(pattern for _, pattern in _NAME_SUFFIX_KINDS)})$"
_METADATA_SUFFIXES = (
    "id|ids|name|names|type|kind|file|path|dir|url|uri|endpoint|count|len|length|size|limit|hash|digest|"
    "sha|sha256|md5|fingerprint|field|label|prefix|pattern|regex|re|format|header|env|var|ref|arn|version|"
    "expiry|expires|at|ttl|address|addr|mint|chars|alphabet|policy|error|message|prompt|uuid|checksum|"
    "etag|tag|rev|revision|commit|sid|md|signature|wallet|account|bucket|namespace|host|user|username"
)


@lru_cache(maxsize=4096)
def classify_name(name: str) -> str:
    """Return the kind of secret that `name` denotes, or "" if it denotes none."""
    words = [word.lower() for word in get_regex("[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]
    for dropped_count in range(min(3, len(words))):  # API_KEY_STAGING_EU
        phrase = " ".join(words[: len(words) - dropped_count])
        has_suffix = get_re2(_ANY_NAME_SUFFIX).search(phrase.encode())
        for kind, suffix_pattern in _NAME_SUFFIX_KINDS if has_suffix else ():
            if get_regex(f"(?:^| )(?:{suffix_pattern})$").search(phrase):
                if kind == "unknown_key" and name.isupper() and len(words) > 1:
                    kind = "credential"  # MAILJET_KEY
                is_weak = kind in ("password", "secret") or (kind == "token" and not name.isupper())
                return "credential" if dropped_count and is_weak else kind
        if words[-1 - dropped_count] in _METADATA_SUFFIXES.split("|"):
            break
    return ""


def is_metadata_name(name: str) -> bool:
    """Return whether `name` denotes an identifier, a location or another property that is not secret."""
    return name.lower().rpartition("_")[2] in _METADATA_SUFFIXES.split("|")


def classify_field(name: str, value: str) -> str:
    """Return the secret kind of the decoded field `name` with `value`, or "" if it is not a secret."""
    kind = classify_name(name) if len(name) < 100 and get_regex(r"[\w .-]+").fullmatch(name) else ""
    if (
        not kind
        or is_placeholder(value)
        or value.startswith("--")
        or (value.isdigit() and len(value) < 8 and kind != "password")
    ):
        return ""
    if kind in ("password", "secret", "api_key") or (kind in ("key", "token") and " " not in value):
        return kind
    return kind.removeprefix("unknown_") if is_secret_value(kind, value) else ""
