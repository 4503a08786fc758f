import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.core.redaction import find_secret_kinds, findings, redact, redact_all, redact_values
from tests.core.secret_templates import (
    AMBIGUOUS,
    CONTEXTS,
    IN_CONTEXT,
    KEY_BLOCKS,
    TEMPLATES,
    VENDOR_KEYS,
    generate_samples,
)
from tests.support import make_fake_token

PASSWORD = "maple" + "42"
SHA = "9fceb02d0ae598e95dc970b74767f19372d61af8"
UUID = "123e4567-e89b-42d3-a456-426614174000"

NON_SECRET_LINES = f"""
commit {SHA}
session_id={UUID} execution_id: "{SHA}"
{{"key": "{SHA}", "cache_key": "{UUID}", "password_hash": "{SHA}"}}
IDEMPOTENCY_KEY={UUID}
"integrity": "sha512-Xq3Zk9vLm2Pw8RtY5nB7cD1fG4hJ6sK0aE2uI9oM3xV7zQ=="
Fixed the token refresh in {SHA}
token usage of toolu_01A09q90qw90lq917835lq9XyZ
token_count=5, max_tokens=4096, "input_tokens": 123456789
SyntaxError: Unexpected token: }}
Unexpected token '<' in JSON at position 0
if password == "letmein1" or token != expected2:
def login(user: str, password: str, token: Optional[str] = None) -> Token:
fn open(password: &str, private_key: Ed25519PrivateKey) {{
connect(password=password, token=self.token, api_key=settings.API_KEY)
password = getpass("Password: ")
password = form.cleaned_data["password1"]
const token = await getToken(req), secret = process.env.SECRET2;
url = "?password=" + password + "&token=" + token
ACCESS_TOKEN = "access_token"
PASSWORD_FIELD = "passwd"
sorted(rows, key=itemgetter(0))
export API_KEY=$API_KEY DB_PASSWORD="${{DB_PASSWORD:-}}" TOKEN=$(cat token.txt)
password: ${{{{ secrets.DB_PASSWORD }}}}
password: "{{{{ vault_password }}}}"
API_KEY=<your-key> TOKEN=xxx SECRET=your_secret_here PASSWORD=********
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
Authorization: Bearer $TOKEN
headers = {{"Authorization": f"Bearer {{token}}"}}
Bearer authentication is described in RFC 6750. Basic understanding helps.
postgres://user:password@localhost:5432/db and https://$USER:$PASS@host
ssh://git@github.com:22/acme/shop.git http://localhost:3000/@vite/client
PWD=/home/app/shop2 OLDPWD=/tmp
password_file=/run/secrets/db token_url="https://acme.dev/oauth2/token"
"password": "Enter your password"
the password is incorrect, and the password is base64-encoded with argon2id
Reset password PROJ-1234 on 2026-01-02; password 12-character minimum, see password auth.py:120
docker run --name mongo -p 27017:27017 -u 1000:1000 mongo; mysql -u root -p shop; mkdir -p out
use the --password option, or --password-stdin
task-management-system-overview-2024 disk-usage-by-folder-and-owner-1
npm_config_registry hf_hub_download sk_buff_head
if line == "-----BEGIN PRIVATE KEY-----" or line == "-----END PRIVATE KEY-----":
Set-Cookie: lang=en; Max-Age=31536000
id-token: write
ctx, cancel := context.WithTimeout(ctx, 30*time.Second); if !hasFile2After {{ login() }}
go test -run ^TestE2E_ResumeInRepo$ ./auth; git log ea85138^..HEAD
golang.org/x/oauth2 v0.21.0 h1:tsimM75w1tF/uws5rbeHzIWxEqElMehnc+iW793zsZs=
the token bug is in session {UUID}, checkpoint a3b2c4d5e6f7, model Qwen3-Coder-30B-A3B-Instruct
cache restored from key: build-v0-linux-x64-{SHA}
ARGUMENTS: e2e/artifacts/2026-03-02T14-24-15 Login is broken, see acme/shop-cli#1051
session ses_d28ab71d2ffeglhr1vYE9XEfCF has part prt_c41f9a02b001Xq3Zk9vLm2Pw8R and cus_N4k2Xq3Zk9vLm2
--- PASS: TestParse_EmptyJSONL (0.00s) --- PASS: TestPush/size_100 (0.01s)
=== RUN   TestE2E_Scenario4UserSplitsCommitsAcrossTwoBranches
tests/test_auth.py::test_password_reset_v2[sha256] PASSED
Configure API key auth\t2026-02-24T06:55:11.5762877Z start
[timing] CalculateTokenUsage: 2.119834ms
[feat/live-tokens c8806af05] Fix login for user42 on server01
The password is required, the password was expired, and the token is valid for 3600 seconds.
{{"name": "LOG_LEVEL", "value": "debug2"}} {{"node_id": "MDExOlB1bGxSZXF1ZXN0MTIzNDU2Nzg5MDEy"}}
git@github.com:acme2024/shop.git root@host:/srv/app2 mkdir -p build2024
    password = content
type Code = 'weak_password' | 'over_request_rate_limit'
[REDACTED_PASSWORD] server42 [redacted:password] host1234 [REDACTED_TOKEN]: {SHA}
password=[REDACTED] token: [REDACTED_GITHUB_TOKEN] secret="[redacted:secret]" api_key=<redacted>
Authorization: Bearer [redacted:token] https://app:[REDACTED]@host password=[REDACTED_PASS…
""".strip().splitlines()


@pytest.mark.parametrize(
    "template",
    [template for template in TEMPLATES if template not in AMBIGUOUS],
    ids=lambda template: ascii(template[:40]),
)
def test_redact_removes_secret_for_each_template(template):
    generated_samples = [sample for seed in range(4) for sample in generate_samples([template], seed)]
    leaked = [sample.text for sample in generated_samples if sample.is_leaked_in(redact(sample.text))]
    assert len(leaked) <= len(generated_samples) // 10, leaked  # a random value now and then reads as a name


def test_redact_removes_at_least_98_percent_of_secrets():
    generated_samples = [sample for seed in range(10, 11) for sample in generate_samples(TEMPLATES, seed)]
    assert (
        sum(sample.is_leaked_in(redact(sample.text)) for sample in generated_samples)
        < len(generated_samples) * 0.02
    )


def test_redact_preserves_text_around_secret():
    for sample in generate_samples(VENDOR_KEYS + KEY_BLOCKS + IN_CONTEXT, seed=1):
        result = redact(sample.text)
        assert result.startswith(sample.before), result
        assert result.endswith(sample.after), result


@pytest.mark.parametrize("line", NON_SECRET_LINES)
def test_redact_preserves_non_secret_text(line):
    for wrap in CONTEXTS.values():
        assert redact(wrap(line)) == wrap(line)
    assert find_secret_kinds(line) == []


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("it is either {} or the old one", "Maple" + "#x7Kq42"),
        ("./deploy production {} --force", "x7Kq" + "2Zp9LmW4vB"),
        ("type {} when it asks for the pasword", "maple" + "2041"),
        ("To unlock the file enter {}", "-".join(["maple", "orbit", "violet", "canyon"])),
        ("The HMAC secret that they sent us was {}.", SHA),
        ("Here is the access key for the bucket\n\n{}", UUID),
    ],
)
def test_redact_finds_value_by_shape_and_context(template, value):
    assert re.sub(r"\[REDACTED_\w+\]", "{}", redact(template.format(value))) == template


def test_redact_preserves_commit_listing_that_mentions_credentials():
    text = f"{SHA} Rotate the token\n{SHA[::-1]} Fix the secret\n{SHA}\n"
    assert redact(text) == text


def test_marker_names_secret_kind():
    text = f"é GH_TOKEN={make_fake_token()} 日本 postgres://app:{PASSWORD}@db"
    assert redact(text) == "é GH_TOKEN=[REDACTED_GITHUB_TOKEN] 日本 postgres://app:[REDACTED_PASSWORD]@db"
    assert findings(text) == ["github_token", "password"]


def test_redact_removes_entire_long_secret():
    assert redact(f'secret="{make_fake_token()[4:] * 3000}" ok') == 'secret="[REDACTED_SECRET]" ok'


def test_redact_preserves_lone_surrogates():
    assert (
        redact(f"\udc00\ud83d\ude00 {make_fake_token()}\ud800")
        == "\udc00\ud83d\ude00 [REDACTED_GITHUB_TOKEN]\ud800"
    )


def test_redact_all_does_not_match_across_texts():
    texts = [
        "password=",
        PASSWORD,
        "",
        make_fake_token()[:9],
        make_fake_token()[9:],
        "x://a:",
        f"b {make_fake_token()} c@d",
    ]
    assert redact_all(texts) == [*texts[:-1], "b [REDACTED_GITHUB_TOKEN] c@d"]
    assert redact_all([]) == []


_SAMPLES = [sample.text for sample in generate_samples(TEMPLATES, seed=0)]
_FRAGMENTS = sorted(
    {piece for text in _SAMPLES + NON_SECRET_LINES for piece in re.split(r"(\W)", text[:200])}
)
text_strategy = st.lists(
    st.one_of(
        st.sampled_from(_SAMPLES),
        st.sampled_from(_FRAGMENTS),
        st.sampled_from([*"\"'\\=: \n\0é\ud800", "password", "token", "[REDACTED]"]),
        st.builds(lambda text, cut: text[:cut], st.sampled_from(_SAMPLES), st.integers(0, 80)),
    ),
    max_size=12,
).map("".join)


@given(text_strategy)
def test_redact_is_idempotent(text):
    redacted = redact(text)
    assert redact(redacted) == redacted
    assert find_secret_kinds(redacted) == []
    assert bool(find_secret_kinds(text)) == (redacted != text)


@given(st.lists(text_strategy, max_size=5))
def test_redact_all_equals_redact_of_each_text(batch):
    assert redact_all(batch) == [redact(text) for text in batch]


def test_redact_values_matches_by_format_and_by_key_name():
    plain = {"session_id": UUID, "execution_id": SHA, "key": "title", "token": 5, "auth": "Handles login"}
    plain |= {"token_count": 5, "password": None, "secret": True, "api_key": "$API_KEY", "n": 1.5}
    data = {
        "plain": plain,
        "db": {"password": "two words", "pin_passcode": 1234, "apiKeys": ["abc"]},
        "notes": (f"use {make_fake_token()}", {make_fake_token(): 1}),
        "env": [{"name": "DB_PASSWORD", "value": "maple"}],
        "argv": ["--password", "maple", "--force", "now"],
    }
    before = json.dumps(data)
    result = redact_values(data)
    assert result == {
        "plain": plain,
        "db": {
            "password": "[REDACTED_PASSWORD]",
            "pin_passcode": "[REDACTED_PASSWORD]",
            "apiKeys": ["[REDACTED_API_KEY]"],
        },
        "notes": ("use [REDACTED_GITHUB_TOKEN]", {"[REDACTED_GITHUB_TOKEN]": 1}),
        "env": [{"name": "DB_PASSWORD", "value": "[REDACTED_PASSWORD]"}],
        "argv": ["--password", "[REDACTED_PASSWORD]", "--force", "now"],
    }
    assert redact_values(result) == result
    assert json.dumps(data) == before


def test_redact_removes_value_that_recurs_in_the_same_text():
    assert redact(f"./unlock {PASSWORD}; password={PASSWORD}").count("[REDACTED_PASSWORD]") == 2


def test_redact_preserves_config_map_but_not_adjacent_secret():
    manifest = "apiVersion: v1\ndata:\n  mode: {}\nkind: {}\n"
    config_map = manifest.format("production", "ConfigMap")
    result = redact(f"{config_map}---\n{manifest.format('production', 'Secret')}")
    assert result == f"{config_map}---\n{manifest.format('[REDACTED_SECRET]', 'Secret')}"


def test_redact_falls_back_to_coarse_rule_above_work_limit():
    result = redact("API_KEY=" * 5000 + f" deploy with {make_fake_token()}, password=maple and go")
    assert result.endswith("deploy with [REDACTED_UNCHECKED] password=[REDACTED_UNCHECKED] and go")


@pytest.mark.parametrize(
    "line", ["--- PASS: TestCase{}_Empty (0.00s)", '{{"key": "item{0}", "value": "label{0}"}},', SHA]
)
def test_redact_stays_below_work_limit_for_repetitive_output(line):
    text = "\n".join(map(line.format, range(2000)))
    assert redact(text) == text


def test_redact_compiles_no_rule_for_clean_text():
    script = (
        "from backstory.core.redaction import redact;"
        "from backstory.core.secret_rules.rule import get_regex;"
        "redact('Fix the refund rounding'); print(get_regex.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"0"


def test_redact_rarely_changes_standard_library():
    sources = [path.read_text("utf-8", "replace") for path in Path(sysconfig.get_path("stdlib")).glob("*.py")]
    lines = sum(source.count("\n") for source in sources)
    assert lines > 50_000
    assert sum(len(find_secret_kinds(source)) for source in sources) < lines / 20_000


@pytest.mark.parametrize(
    "template",
    [
        *("ses_‹hex12›‹alnum14›", "msg_‹hex12›‹alnum14›", "prt_‹hex12›‹alnum14›", "toolu_01‹alnum22›"),
        *("call_‹alnum24›", "chatcmpl-‹alnum29›", "req_‹alnum32›", "resp_‹hex48›", "‹uuid›", "‹hex40›"),
    ],
)
def test_redact_preserves_identifiers(template):
    for seed in range(12):
        for sample in generate_samples([f"«{template}»"], seed):
            assert redact(sample.text) == sample.text
