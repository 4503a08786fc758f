"""The output of commands that print a secret without its name, such as `gh auth token`."""

from collections.abc import Iterator

from backstory.core.secret_rules.names import classify_name
from backstory.core.secret_rules.rule import (
    LINE_BREAK,
    NO_SECRET,
    SecretSpan,
    encode_text,
    get_re2,
    get_regex,
)
from backstory.core.secret_rules.values import is_password, is_strong_password

_MAX_COMMAND_CHARS = 2000
_MAX_OUTPUT_CHARS = 20_000
_MAX_OUTPUT_WORDS = 200
_SECRET_PRINTERS = (
    r"(?:gh|glab) auth token|print-(?:access|identity)-token|get-(?:login-password|secret-value|access-token)"
    r"|--with-decryption|secrets versions access|keyvault secret show|keys list|(?:create|auth:) ?token"
    r"|token create"
    r"|vault (?:kv get|read|print token)|op (?:read|item get)|bw get|(?:go)?pass show|secret-tool lookup"
    r"|keyring get"
    r"|find-(?:generic|internet)-password|doppler secrets|sops (?:-d|--decrypt)|ansible-vault view"
    r"|--show-secrets"
    r"|openssl rand|pwgen|wg genkey|secrets\.token_|generate-db-auth-token|credential fill"
    r"|get secrets? "
)
# These print a secret if one of their arguments is a secret's name.
_VALUE_PRINTERS = (
    r"(?:terraform|tofu|terragrunt|stack) output|printenv|config[ :]get|configure get|--query|jq -r|echo|cat"
)
_ANY_PRINTER = f"{_SECRET_PRINTERS}|(?:{_VALUE_PRINTERS}) "
TRIGGER = rf"(?:{_SECRET_PRINTERS}|(?:terraform|tofu|stack) output|printenv|[$+] (?:echo|cat) |config:get)"


def is_secret_printer(command: str) -> bool:
    command = command[:_MAX_COMMAND_CHARS].partition("<<")[0]
    if not get_re2(_ANY_PRINTER).search(encode_text(command)):
        return False
    if "get secret" in command and not get_regex(" -o|--output|--template").search(command):
        return False  # it lists only names
    if get_regex(rf"(?<!\w)(?:{_SECRET_PRINTERS})").search(command):
        return True
    for match in get_regex(rf"(?<!\w)({_VALUE_PRINTERS}) ([^\n|;&>]{{1,200}})").finditer(command):
        pattern = {"echo": r"\$\{?(\w+)", "cat": r"(\S+)"}.get(match[1], r"([\w./:-]+)")
        for name in get_regex(pattern).findall(match[2]):
            is_source_file = (
                get_regex(r"\.(?!txt|key|secret|token)\w{1,4}$").search(name) and match[1] == "cat"
            )
            if not is_source_file and name != "PWD" and classify_name(name) not in ("", "unknown_key"):
                return True
    return False


def find_printed_secrets(output: str, start: int = 0, end: int = _MAX_OUTPUT_CHARS) -> Iterator[SecretSpan]:
    """Find the values in the output of a command for which `is_secret_printer` is true."""
    words = list(get_regex(r"""(?:[^\s"'\\]|\\(?![nr"\\]))++""").finditer(output, start, end))
    for word in words[:_MAX_OUTPUT_WORDS]:
        value = word[0].rstrip("%],")  # zsh marks a missing final newline with %
        label = output[max(0, word.start() - 20) : word.start()]
        is_labelled = get_regex(r"(?i)(?:id|sha|name|arn|version|time|date)\W*$").search(label)
        is_hex = get_regex("[0-9a-f-]{24,}").fullmatch(value)
        if is_password(value) and (
            len(words) == 1 or (not is_labelled and (is_hex or is_strong_password(value)))
        ):
            yield word.start(), word.start() + len(value), "secret"


def find_transcript_secrets(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the output that follows such a command in a pasted terminal session or a CI log."""
    line_end = get_regex(LINE_BREAK).search(text, offset, offset + 300)
    if not line_end or not is_secret_printer(text[offset : line_end.start()]):
        return
    output_line = get_regex(rf"(?:\d{{4}}-\S+ )?((?:(?!{LINE_BREAK}).){{1,4000}}+)").match(
        text, line_end.end()
    )
    has_prompt = get_regex(r"[$+>#%❯] [^\n]*\Z").search(text, max(0, offset - 100), offset + 2)
    if output_line and not get_regex(r"[$+>#%❯`] ?[ `]").match(output_line[1]):
        yield from [NO_SECRET] * (len(output_line[1]) // 8)
        for span in find_printed_secrets(text, *output_line.span(1)):
            if is_strong_password(text[span[0] : span[1]]) or (has_prompt and span[1] - span[0] >= 6):
                yield span
