"""The rule table. Triggers are short, rare and valid in both RE2 and `re`; patterns use `re` syntax.

The group `value` of a pattern is redacted if the rule's predicate accepts it.
"""

from collections.abc import Callable, Iterator
from functools import partial

from backstory.core.secret_rules import (
    command_output,
    encoded,
    key_blocks,
    named,
    sentences,
    structured,
)
from backstory.core.secret_rules.rule import (
    ARGUMENT,
    LINE_BREAK,
    QUOTE,
    UNQUOTED,
    WORD_START,
    SecretRule,
    SecretSpan,
    get_regex,
    match_secret,
)
from backstory.core.secret_rules.values import (
    is_basic_credential,
    is_generated_token,
    is_long_token,
    is_password,
    is_password_in_prose,
    is_strong_password,
    is_token,
    is_vendor_key,
)
from backstory.core.secret_rules.vendors import VENDOR_KEYS

_TOKEN = r"(?P<value>[\w+/=~|%:-]++(?:\.[\w+/=~-]++)*+)"
_SQL_STRING = r"""\\?['"](?P<value>[^\n'"]+?)\\?['"]"""
_AWS_SECRET = r"(?:\W|\\[rnt]){1,8}?(?P<value>(?![0-9a-f]{40})[A-Za-z0-9+/]{40})(?![\w+/])"
_SECOND_ARGUMENT = rf"[^\s,()]+, ?(?={QUOTE}){ARGUMENT}"
_LINE_END = f"(?= ?$|{LINE_BREAK})"
_LAST_WORD = r"""(?P<value>[^\s"'\\]{1,200}+)""" + _LINE_END
_PLAIN_WORD = f"(?!option|flag|argument)(?P<value>[a-z]+!?)(?= -|{_LINE_END})"
_URL_LAST_SEGMENT = r"""[ "'\\]*https?://[\w./-]{1,120}/(?P<value>[\w-]{20,})"""
_HEADER = rf"{named.AFTER_NAME}[ :=,>]+(?:{QUOTE})?"
# An unencoded password may contain `@` or `/`, but `host:8080/a@b` has no credentials.
_URL_LOGIN = (
    r"""://[^\s/:"'\[]*+:(?!\d+[/?#"',]|\$?\{|x-oauth-basic@)"""
    r"""(?P<value>[^\s/"`]+|[^\s:@"`]+)(?:@(?=[\w\[$<{%/-])|(?<=\S{300})$)"""  # or it outgrows the window
)


def _build_rule(kind: str, trigger: str, pattern: str, predicate: Callable[[str], object]) -> SecretRule:
    return SecretRule(trigger, partial(match_secret, kind, pattern, predicate))


def _build_prefix_rule(
    kind: str, trigger: str, suffix: str, predicate: Callable[[str], object]
) -> SecretRule:
    return _build_rule(kind, trigger, f"(?:{trigger}){suffix}", predicate)


def _build_infix_rule(
    kind: str, before: str, trigger: str, after: str, predicate: Callable[[str], object]
) -> SecretRule:
    """Match a value that starts before `trigger`. An unanchored trigger would slow the whole scan."""

    def find_secrets(text: str, offset: int) -> Iterator[SecretSpan]:
        if start := get_regex(rf"{before}\Z").search(text, max(0, offset - 100), offset):
            yield from match_secret(kind, f"(?P<value>{before}{after})", predicate, text, start.start())

    return SecretRule(trigger, find_secrets)


def _build_prose_rule(trigger: str, suffix: str = ARGUMENT) -> SecretRule:
    return _build_prefix_rule("password", trigger, suffix, is_password_in_prose)


def _build_vendor_rule(kind: str, prefix: str, suffix: str) -> SecretRule:
    return _build_rule(
        kind, prefix, f"{WORD_START}(?P<value>(?:{prefix}){suffix}[A-Za-z0-9]*+)", is_vendor_key
    )


def _build_command_rule(program: str, flag: str) -> SecretRule:
    """A password that follows `flag` somewhere among the arguments of `program`."""
    space = rf"""(?:[ \t]|\\+{LINE_BREAK}|\\\\n|{QUOTE}, ?{QUOTE})++"""
    word = rf"""(?!{program})(?:(?!{QUOTE}, ?{QUOTE})[^\s|;\\]|\\+["'])++(?<!&&)"""
    pattern = rf"{WORD_START}(?:{program})\w*+(?:{space}{word}){{0,40}}?{space}(?:{flag})(?!\d+:\d){ARGUMENT}"
    return _build_rule("password", program, pattern, is_password)


def _find_cookie_values(text: str, offset: int) -> Iterator[SecretSpan]:
    """Each value in a Cookie or Set-Cookie header that could be a session."""
    name = r"[\w.%-]{1,60}="
    value = r"""(?P<value>(?:(?!(?i:cookie)[^;]?[ :=])[^\s;"'`\\])*+)"""
    next_name = rf"(?:(?!(?i:cookie))[^\s;]){{0,200}}; ?(?!(?i:cookie)){name}"
    pair = get_regex(f"(?i:cookie){_HEADER}{name}").match(text, offset)
    while pair:
        if secret := next(match_secret("cookie", value, is_long_token, text, pair.end()), None):
            yield secret
        pair = get_regex(next_name).match(text, secret[1] if secret else pair.end())


def _is_opaque_token(value: str) -> bool:
    return is_generated_token(value) or bool(get_regex("[0-9a-fA-F]{24,}").fullmatch(value))


def _find_redirected_secret(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the text that `echo` writes to a file with a secret's name."""
    return _find_piped_password(text, offset, is_password_in_prose)


def _is_strong_or_encoded_password(value: str) -> bool:
    is_base64 = get_regex("[A-Za-z0-9+/]{8,}=*").fullmatch(value)
    return is_strong_password(value) or bool(is_base64 and is_password_in_prose(encoded.decode_base64(value)))


def _find_piped_password(
    text: str, offset: int, predicate: Callable[[str], object] = is_password
) -> Iterator[SecretSpan]:
    """Find the text that `echo` pipes to a command that reads a password."""
    echo = text.rfind("echo ", max(0, offset - 300), offset)
    pattern = (
        rf"""echo (?:-n )?(?:{QUOTE})?(?:\w+:)?(?P<value>[^\s"'|\\]+)(?:{QUOTE})?(?= ?[|>]|{LINE_BREAK})"""
    )
    is_traced = (
        text[max(0, echo - 2) : echo] == "+ "
    )  # `set -x` prints each part of a pipeline on its own line
    if echo >= 0 and text.count("\n", echo, offset) <= is_traced:
        yield from match_secret("password", pattern, predicate, text, echo)


RULES: tuple[SecretRule, ...] = (
    *(_build_vendor_rule(*row) for row in VENDOR_KEYS),
    # Keys with an infix signature, and the secret key printed next to an AWS access key id
    _build_infix_rule("azure_secret", r"[\w~.-]{3}", "[0-9]Q~", r".Q~[\w~.-]{31,}", is_vendor_key),
    _build_infix_rule("azure_key", r"[\w+/]{76}", r"\+ASt", r"\+ASt[\w+/]{6}==", is_vendor_key),
    _build_infix_rule("azure_key", r"\w{52}", "JQQJ99", r"\w{20,}", is_vendor_key),
    _build_infix_rule(
        "discord_token",
        r"[MNO]\w{23,27}",
        r"\.[\w-]{6}\.[\w-]{27}",
        r"\.[\w-]{6}\.[\w-]+",
        is_generated_token,
    ),
    _build_infix_rule("mailchimp_key", "[0-9a-f]{32}", "-us[0-9]", r"-us\d+", is_vendor_key),
    _build_infix_rule("telegram_token", r"(?:bot)?\d{8,12}", ":AA", r":AA[\w-]{30,}", is_vendor_key),
    _build_prefix_rule(
        "token",
        "_(?:live|test|[aps]at|api|tkn)_",
        r"(?<!pk_live_)(?<!pk_test_)(?P<value>[A-Za-z0-9]{16}[\w-]*)",
        _is_opaque_token,
    ),
    _build_prefix_rule("aws_secret_key", r"\[REDACTED_AWS_ACCESS_KEY\]", _AWS_SECRET, is_token),
    # Key blocks
    SecretRule("----[- ]BEGIN ", key_blocks.find_block_from_header),
    SecretRule("----[- ]END ", key_blocks.find_block_from_footer),
    _build_prefix_rule(
        "private_key",
        "Private-Lines: ",
        rf"\d+{LINE_BREAK}[\s\d→]*?(?P<value>{key_blocks.KEY_BODY_PATTERN})",
        bool,
    ),
    _build_prefix_rule(
        "private_key", r'''"(?:d|dp|dq|qi)\\*": ?\\*"''', r"(?P<value>[\w-]{43,})", is_generated_token
    ),  # JWK
    # URLs
    _build_rule("password", r"://[^\s/:]*:(?:[^\s/]*|[^\s:]*)@", _URL_LOGIN, is_password),
    _build_rule("token", r"://[\w-]+(?::|:x-oauth-basic)?@", r"://(?P<value>[\w-]{20,})", is_token),
    _build_infix_rule(
        "password", r"(?<=:)[^\s:]+", r"@(?:tcp|unix)\(", "(?=@[tu])", is_password
    ),  # Go's MySQL driver
    _build_prefix_rule(
        "token", "[?&;](?:sig|(?:X-Amz-|X-Goog-)?[Ss]ignature|code|appid|key)=", _TOKEN, is_long_token
    ),
    _build_prefix_rule(
        "slack_webhook", r"hooks\.slack\.com/", "[a-z]+/(?P<value>[A-Za-z0-9/]{24,})", is_token
    ),
    _build_prefix_rule("discord_webhook", "/api/webhooks/", r"\d+/(?P<value>[\w-]{40,})", is_token),
    _build_prefix_rule("teams_webhook", "/IncomingWebhook/", r"(?P<value>[\w/-]{32,})", is_token),
    _build_prefix_rule(
        "webhook", "(?i:webhook(?:_?url)?[\\x22']?(?: ?=|:))", _URL_LAST_SEGMENT, _is_opaque_token
    ),
    # Headers
    _build_prefix_rule("credential", "Basic ", "(?P<value>[A-Za-z0-9+/]{8,}=*)", is_basic_credential),
    _build_prefix_rule("token", "(?i:bearer) ", _TOKEN, lambda value: len(value) >= 12 and is_token(value)),
    _build_prefix_rule(
        "credential", f"(?i:authorization){_HEADER}[A-Za-z-]+ ", rf"""{_TOKEN}(?!\\?["']\w)""", is_token
    ),
    SecretRule(rf"(?i:cookie){_HEADER}[\w.%-]+=", _find_cookie_values),
    # Commands
    _build_command_rule("mysql|mariadb", "-p"),
    _build_command_rule("curl", rf"(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =])(?:{QUOTE})?[^\s:]*:"),
    _build_command_rule("sshpass|(?:docker|podman|registry|az|oc) login|mongo|mosquitto_|twine", "-p ?"),
    _build_command_rule("redis-cli|valkey-cli", "-a "),
    _build_command_rule("sqlcmd|ipmitool|unzip", "-P ?"),
    _build_command_rule("smbclient|rpcclient", rf"(?:-U ?|--user[ =])(?:{QUOTE})?[^\s%]+%"),
    _build_command_rule("gh secret set", "--body[ =]|-b ?"),
    _build_prefix_rule("password", "zip (?:-[a-z]+ )?-P ", ARGUMENT, is_password),
    _build_prefix_rule("password", "net user ", rf"\S+ (?!/){ARGUMENT}(?= /)", is_password),
    _build_prose_rule(r"(?:ENV|ARG|setx?|setenv) [A-Z_]*(?:SECRET|TOKEN)[A-Z_]* "),
    _build_command_rule("ldap(?:search|add|modify|delete)", "-w "),
    _build_prefix_rule("password", "-pass(?:in|out)? pass:", ARGUMENT, is_password),
    _build_prefix_rule("password", "--(?:[a-z]+-)?password ", _PLAIN_WORD, is_password),
    _build_prose_rule("htpasswd -[A-Za-z]*b[A-Za-z]* ", rf"(?:[^\s|>\\]+ ){{1,4}}(?![|>&]){UNQUOTED}"),
    _build_prefix_rule(
        "password", r"(?:sqlplus|expdp|impdp) (?:-\w+ )?\w+/", r"(?P<value>[^\s@\\]+)", is_password
    ),
    _build_prefix_rule("token", "(?:wandb|vault|cargo) login ", "(?:token=)?" + _TOKEN, is_long_token),
    _build_prefix_rule(
        "password", "ConvertTo-SecureString (?:-String )?", f"(?={QUOTE}){ARGUMENT}", is_password
    ),
    SecretRule("--password-stdin|--with-token|chpasswd|sudo -S", _find_piped_password),
    SecretRule(r"\| ?base64", partial(_find_piped_password, predicate=_is_strong_or_encoded_password)),
    # Any program: `-u app -p X`, `--user app:X`, `login X`, `-t X`
    _build_prose_rule(r" (?:-[uU]|--user(?:name)?)[ =][\w@.$\x22'-]+ (?:-[A-Za-z] \S+ )?-[pPw] ?"),
    _build_prose_rule(r" (?:-[ua]|--(?:user|auth|[a-z-]*creds))[ =][\x22']?[A-Za-z][\w@.-]*[:,]", UNQUOTED),
    _build_rule(
        "password", r" -[pP] [\x22']?[A-Za-z_!#%@$&*-]+[0-9]", f" -[pP] {ARGUMENT}", is_strong_password
    ),
    _build_prose_rule(r"(?:\badmin|\broot|@[a-z.-]+\.[a-z]+):", r"(?P<value>[^\s\x22'`\\/@]++)(?![/@])"),
    _build_prose_rule("user [a-z]+ on >"),  # Redis ACL
    SecretRule(r"> ?[\w./~-]*(?i:pass|secret|token)", _find_redirected_secret),
    _build_prefix_rule(
        "token", r"sonar\.login=|(?:snyk|ngrok) auth\w* |codecov\S* -t |nupkg -k ", _TOKEN, is_long_token
    ),
    # Statements and files
    _build_prefix_rule("password", r"IDENTIFIED (?:WITH \w+ )?BY ", _SQL_STRING, is_password),
    _build_prefix_rule("password", r"identified (?:with \w+ )?by ", _SQL_STRING + "(?=;|$)", is_password),
    _build_prefix_rule("password", r"login [^\s]+?(?:\s|\\[rn])+password ", _LAST_WORD, is_password),  # netrc
    _build_prefix_rule("password", r":5432:[\w*-]+:[\w.-]+:", _LAST_WORD, is_password),  # pgpass
    _build_prefix_rule(
        "password", r"(?:auth ?= ?|Auth|Credentials?|\.login)\(", _SECOND_ARGUMENT, is_password
    ),
    _build_prefix_rule("password", r"getConnection\(", rf"[^\s,]+, ?{_SECOND_ARGUMENT}", is_password),
    _build_prefix_rule("password", "requirepass |masterauth ", ARGUMENT + _LINE_END, is_password),
    _build_prefix_rule("secret", r"::add-mask::|(?i:issecret=true)[\w=;]*\]", ARGUMENT, is_password),  # CI
    # Values assigned to a secret name
    SecretRule(named.TRIGGER, named.find_assigned_secret, named.is_not_map_key),
    # Values whose name is elsewhere
    SecretRule(structured.RECORD_TRIGGER, structured.find_record_value, structured.has_secret_word_nearby),
    SecretRule(structured.BLOCK_TRIGGER, structured.find_block_values),
    SecretRule(structured.TABLE_TRIGGER, structured.find_column_values, structured.is_table_header),
    SecretRule(structured.NEXT_LINE_TRIGGER, structured.find_next_line_value, structured.match_next_line),
    SecretRule(sentences.TRIGGER, sentences.find_sentence_secrets),
    SecretRule(command_output.TRIGGER, command_output.find_transcript_secrets),
    SecretRule(encoded.TRIGGER, encoded.find_encoded_secret),
)
