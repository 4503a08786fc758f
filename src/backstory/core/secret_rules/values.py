"""Predicates that distinguish secret values from code, prose and placeholders."""

from backstory.core.secret_rules.rule import get_regex

_NON_SECRET_WORDS = (
    "(?i)none|null|nil|undefined|true|false|yes|no|on|off|str|string|bytes|int|integer|number|bool|boolean|"
    "any|text|object|unknown|required|optional|default|empty|unset|hidden|masked|secure|encrypted|hashed|"
    "invalid|incorrect|wrong|missing|expired|disabled|enabled|inherit|prompt|value|input|varchar|option|"
    "test|testing|dummy|fake|example|sample|placeholder|change_?me|change-me|todo|tbd|foo|bar|baz|foobar|"
    r"(?:sha|md|base|utf|argon|pbkdf|aes|oauth|u?int|rfc|iso)-?\d{1,4}(?:id|url|[_-][a-z_-]+)?|"
    r"\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?|[\d.]{1,12}(?:[nmµ]?s|[kmg]i?b)|redacted|&lt;[\w -]+&gt;?|"
    r"(?:my|your|the|a|some|new|old|user)?[ _-]?(?:pass(?:word|wd|phrase)?|pwd?|secret|token|(?:api.?)?key)"
)
_PLACEHOLDER = (
    r"^\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|\d|env:\w+)(?:\W*$|[./:](?:[a-z_/.$]|[A-Z_])+$)"
    r"|^[$#%]?\{[\w .:\[\]'\"()!|?$=/-]*(?:\}|$)|^\$\([\w ./-]+(?:\)|$| )"
    r"|\$\{\w|\{\{[ .\w]|\{[a-z_.]*\}"
    r"|^(?:%(?:[sdrqv]|\(\w+\)s|\w+%)\W*)+$"
    r"|^<[\w .:/|'-]*(?:>|$)|^<%|^\[[A-Za-z_ .-]*(?:\]|$)|^__\w+__$|^@[A-Z_]+@$"
    r"|(?i:[\[<]redact|xxxxx|^x+$|(?:^|[^a-z0-9])(?:your|example|placeholder|insert|replace)[_ -]|[_-]here$)"
    r"|\*\*\*|\.\.\.|EXAMPLE|^[\W_]*$|^(?:op|vault)://|^arn:aws|^ENC\["
)
_PATH = (
    r"(?:~|\.\.?|[A-Z]:)?(?:[/\\]+[a-z_.][a-z0-9_.-]*)+/?|https?://\S*"
    r"|[\w/.-]+\.(?:pem|key|json|txt|ya?ml|toml|md|py|[jt]sx?|go|rs|rb|java)(?::\d+)*:?"
)
_TECHNICAL_TERM = (
    r"[0-9a-fA-F-]+$|v?\d+[.:/-]\d|\w+://|[\w.+-]+@[a-z][\w-]*\.[a-z]|[\w@/.-]+@v?\d+(?:\.\d|$)|[$%#]\w+$"
    r"|[A-Za-z0-9.]+(?:Private|Public)Key$|[+&*]\w*[a-z]{4}[A-Z][a-z]+$|(?:Test|test_|Benchmark)\w"
    r"|[\w.]{3,}[(\[]|.*[a-z]{3}[/.:=][a-z]{2}|[a-z]+(?:[_-](?:[a-z]+\d?"
    r"|\d+[a-z]?)){2,}$"
    r"|(?:[\w-]+/[\w-]+|[a-z_-]+|[A-Z]+|Issue|Bug)#\d+$|[A-Z]+-\d|[A-Z]+\d+$|(?i:ed25519|pbkdf2|sha\d|aes\d|x509|pkcs|base64|utf|argon2|oauth2"
    r"|secp\d)"
)
_COMPOSED_PASSWORD = (  # Winter2024, Blue-Horse-Lamp7, Winter_x7Kq42, P4ssw0rd
    r"(?:[A-Z][a-z]+[_-]?){1,3}\d{2,4}[a-z]?|(?:[A-Z][a-z]+[_.-]){2,4}[A-Z][a-z]+\d+"
    r"|[A-Z][a-z]{2,}[_-][A-Za-z0-9]{3,}\d\d|[A-Z][a-z]*(?:[0134][a-z]+)+\d*"
)
NON_SECRET_CONTEXT = (  # words that introduce other random values
    r"(?i:pub|ssh-|fingerprint|sha\d|hash|digest|integrity|nonce|cursor|page|next|cache|addr|mint|base64,"
    r"|idempot|websocket|cert|//|[^:n]\\n|redacted)|(?<![a-z])k?id(?![a-z])|I[Dd]\b"
)
_HASH = "[0-9a-fA-F-]+"


def is_secret_value(kind: str, value: str) -> bool:
    """Return whether the literal `value` is a secret when assigned to a name of this `kind`."""
    if len(value) < 4 or is_placeholder(value) or get_regex(_PATH).fullmatch(value):
        return False
    if " " in value:  # a passphrase, unless it reads as a message or as code
        return kind in ("password", "secret") and _is_passphrase(value)
    if kind in ("password", "secret"):
        return not _is_label(value)
    if not get_regex(r"[\w+/=.~:|%!@#$^&*-]+").fullmatch(value):
        return kind in ("api_key", "key", "credential") and len(value) >= 16 and is_random(value)
    if kind == "unknown_key":
        return len(value) >= 20 and _is_opaque(value) and not get_regex(_HASH).fullmatch(value)
    if kind == "credential":
        is_opaque = len(value) >= 10 and (_is_opaque(value) or is_basic_credential(value))
        return (
            is_opaque
            or _is_user_password_pair(value)
            or is_typed_password(value)
            or is_strong_password(value)
        )
    return len(value) >= (6 if kind == "api_key" else 8) and is_non_dictionary(value)


def is_password(value: str) -> bool:
    return is_secret_value("password", value)


def is_password_in_prose(value: str) -> bool:
    """In a sentence, a plain word after "password" is not a password."""
    ticket_date_or_measure = (
        r"(?:[A-Z]+-|\w+[/-][\w/-]+#)\d+\W*|[#v(]?[\d.:/+-]+(?:-[a-z]+)*\W*|[A-Za-z]+(?:-[a-z]+)+\W*"
    )
    if is_strong_password(value) or is_typed_password(value):
        return True
    if not is_password(value) or is_code(value) or get_regex(ticket_date_or_measure).fullmatch(value):
        return False
    return bool(get_regex(r"\d").search(value) or is_random(value))


def is_strong_password(value: str) -> bool:
    """Return whether `value` resembles a password by itself, and no identifier, path, version or date."""
    if not 8 <= len(value) <= 200 or " " in value or get_regex(_TECHNICAL_TERM).match(value):
        return False
    if not get_regex("[A-Za-z]").search(value) or not is_password(value):
        return False
    has_symbol = get_regex(r"[!@#$%^&*?+~]").search(value.strip("*?+")) is not None
    if not get_regex(r"\d").search(value):
        is_mixed_case = len(get_regex("[a-z][A-Z]|[A-Z]{2}[a-z]").findall(value)) >= 2
        return is_mixed_case and (has_symbol or (len(value) >= 16 and is_random(value)))
    return has_symbol or get_regex(_COMPOSED_PASSWORD).fullmatch(value) is not None or is_random(value)


def is_typed_password(value: str) -> bool:
    """Match a word followed by two or more digits, such as `winter2024!`."""
    match = get_regex(r"[A-Za-z]{4,}_?\d{2,6}[a-z!@#$%&*]?").fullmatch(value)
    return match is not None and not get_regex(_TECHNICAL_TERM).match(value) and not is_placeholder(value)


def is_token(value: str) -> bool:
    return is_secret_value("token", value)


def is_long_token(value: str) -> bool:
    return len(value) >= 16 and is_token(value) and not get_regex(r"[A-Z]+(?:_[A-Z]+)+_?\d*").fullmatch(value)


def is_generated_token(value: str) -> bool:
    """Random in both cases and digits, which rules out names, paths and hashes in hex."""
    mixed = get_regex(r"(?=.*[g-z])(?=.*[G-Z])(?=.*\d)(?!.*[a-z]{4}/[a-z]{4})").match(value)
    return bool(mixed) and _is_opaque(value) and not is_placeholder(value)


def is_vendor_key(value: str) -> bool:
    """Reject documentation placeholders and identifiers that share a vendor's prefix."""
    placeholder_pattern = r"(?i:x{8}|[_-]your[_-]|[_-]here$)|^[a-z]+\d?(?:[_-][a-z]{1,14}){3,}$"
    camel_case = r"[a-z]+[_-][a-z]{2,}(?:[A-Z][a-z]{2,})+"
    return not get_regex(placeholder_pattern).search(value) and not get_regex(camel_case).fullmatch(value)


def is_basic_credential(value: str) -> bool:
    """Whether `value` is `user:password` in base64."""
    from binascii import a2b_base64

    if not get_regex("[A-Za-z0-9+/]+=*").fullmatch(value):
        return False
    whole_groups = value[: len(value) // 4 * 4].replace("=", "A")
    return bool(get_regex(r"[ -~]*:[ -~]*\0*").fullmatch(a2b_base64(whole_groups).decode("latin-1")))


def is_placeholder(value: str) -> bool:
    return bool(get_regex(_NON_SECRET_WORDS).fullmatch(value) or get_regex(_PLACEHOLDER).search(value[:300]))


def is_random(value: str) -> bool:
    """Detect frequent changes of case and digits, or long consonant runs, which identifiers lack."""
    pieces = get_regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(value)
    transition_count = len(pieces) - len(get_regex("[A-Za-z0-9]+").findall(value))
    if transition_count >= 3:
        total_length = sum(map(len, pieces))
        word = get_regex("(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{4})(?-i:[A-Za-z][a-z]+)")
        word_ratio = sum(len(piece) for piece in pieces if word.fullmatch(piece)) / total_length
        if word_ratio < (0.5 if transition_count < 6 else 0.7) or (
            transition_count >= 12 and total_length < 3 * transition_count
        ):
            return True
        if total_length < 3.2 * (transition_count + 1) and get_regex(r"\d").search(value):
            return True
    return bool(get_regex("[b-df-hj-np-tv-xz]{7}|[B-DF-HJ-NP-TV-XZ]{8}").search(value))


def is_non_dictionary(value: str) -> bool:
    """Random, or with more digits than `sha256` or `arg2` explain."""
    digits = get_regex(r"(?<!sha|SHA)(?<![Ee]d)(?<![Xx])(?<!\d)\d{3}|\d[A-Za-z]+\d|[a-z]\d[a-z]{2}")
    return bool(digits.search(value)) or is_random(value)


def _is_opaque(value: str) -> bool:
    """One unbroken random string, as opposed to a path or a name with a random part."""
    if get_regex(
        r"[a-z]{3,}[/:.][a-z]{3,}[/:._-]|^ssh-|^AAAA[BCE]|^MFkw|^MIIBIj|^sha\d|\d{4}-\d\d-\d\dT"
    ).search(value):
        return False
    return is_random(value) or bool(get_regex(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]{20,}").fullmatch(value))


def _is_user_password_pair(value: str) -> bool:
    login = get_regex(r"\w+[:/]([^:/]{6,})").fullmatch(value)
    return login is not None and is_password_in_prose(login[1])


def _is_label(value: str) -> bool:
    """Match the name of a secret: `db_password`, `newPassword`, `API_SECRET`, `Password:`."""
    if not get_regex(r"[A-Za-z_./-]+[12]?:?").fullmatch(value) or is_random(value):
        return False
    last_word = r"(?:(?:^|[_./-])(?i:pass(?:word|wd)?|pwd|secret|token)|Password|Secret|Token)s?[12]?:?$"
    return bool(get_regex(last_word).search(value) or get_regex("[A-Z]+(?:_[A-Z]+)+").fullmatch(value))


def _is_passphrase(value: str) -> bool:
    message = r"(?i)\b(?:password|the|to|is|be|not|of|for|must|a|or|de)\b|^[\s+,.;:)%]|\s[+=]\s|[:.(]\s*$"
    return not get_regex(message).search(value) and not get_regex(r"[^\0-\x7f]|^[A-Z][a-z]+ \D*$").search(
        value
    )


def is_code(value: str) -> bool:
    """Whether an unquoted value reads as a variable, an attribute, a call or a type."""
    name = get_regex(r"(?:[-&*!@:$~(\[{]|\.\.\.)*([A-Za-z_$][\w$]*(?:(?:[?!]?\.|::|->)[\w$#]+)*)(.*)").match(
        value
    )
    if not name:
        number = get_regex(r"[-+]?\d{1,5}(?:\.\d+)?\W*|0[xob]\w{1,8}\W*").fullmatch(value)
        return bool(number) or (value[0] in "([{/\\" and not is_random(value))
    if get_regex(r"[A-Z]\w*(?:Key|Token|Secret|Password)").fullmatch(name[1].rpartition(".")[2]):  # a type
        return True
    if is_non_dictionary(name[1]) and not get_regex(r"[a-z_]+\.[a-z_]{2,}\d*(?:[.(]|$)").match(value):
        return False
    if name[2].startswith(("(", "[", "<", "!(", "{", '"', "'")):
        return len(name[1]) > 4 or not is_random(value)
    if get_regex(r"[!?]?[\])}>,;:]*").fullmatch(name[2]):
        return not get_regex(r"[A-Za-z]{4,}\d+!?").fullmatch(value) or _is_label(value)
    return not get_regex(r"\d").search(value) and not is_random(value)
