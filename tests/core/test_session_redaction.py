from base64 import b64encode

import pytest

from backstory.core.session_redaction import SessionRedactor
from tests.support import make_fake_token

PASSWORD = "maple" + "2041x"  # its shape alone is no evidence
RANDOM_VALUE = make_fake_token()[4:]


def test_value_is_redacted_wherever_it_recurs_in_the_session():
    redactor = SessionRedactor()
    results = redactor.redact_all([f"./launch {PASSWORD}", f"DB_PASSWORD={PASSWORD}"])
    results += redactor.redact_all([f"typed {PASSWORD}.", b64encode(PASSWORD.encode()).decode()])
    marker = "[REDACTED_PASSWORD]"
    assert results == [f"./launch {marker}", f"DB_PASSWORD={marker}", f"typed {marker}.", marker]
    assert (redactor.value_count, redactor.redact_known(PASSWORD)) == (1, marker)
    assert SessionRedactor().redact_all([PASSWORD]) == [PASSWORD]


def test_password_that_is_an_ordinary_word_does_not_recur():
    redactor = SessionRedactor()
    assert redactor.redact_all(["DB_PASSWORD=postgres", "start postgres"])[1] == "start postgres"
    assert redactor.dump_state() == b""


def test_state_restores_recurrence_without_containing_the_value():
    first_sync = SessionRedactor()
    first_sync.redact_all([f"DB_PASSWORD={PASSWORD}"])
    state = first_sync.dump_state()
    assert len(state) < len(PASSWORD)
    assert SessionRedactor(state).dump_state() == state
    results = SessionRedactor(state).redact_all([f"./launch -k{PASSWORD} maple2042x"])
    assert results == ["./launch -k[REDACTED_SECRET] maple2042x"]


@pytest.mark.parametrize(
    "command",
    [
        "gh auth token",
        "echo $DEPLOY_TOKEN",
        "printenv DB_PASSWORD",
        "cd infra && terraform output -raw admin_password",
        "kubectl get secret db -o jsonpath='{.data.x}' | base64 -d",
        "cat /run/secrets/api_key",
        "openssl rand -hex 20",
        "vendor-cli show-password db",
    ],
)
def test_output_of_secret_printing_command_is_redacted(command):
    results = SessionRedactor().redact_all([f"{RANDOM_VALUE}\n", f"./deploy {RANDOM_VALUE}"], [command, ""])
    assert results == ["[REDACTED_SECRET]\n", "./deploy [REDACTED_SECRET]"]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("git rev-parse HEAD", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("echo $BUILD_ID $PWD", RANDOM_VALUE),
        ("cat auth/token.go", RANDOM_VALUE),
        ("gh auth token; gh api x", '{"commit_id":"9fceb02d0ae598e95dc970b74767f19372d61af8"}'),
        ("gh auth token", "no oauth token found for github.com"),
    ],
)
def test_other_output_is_preserved(command, output):
    assert SessionRedactor().redact_all([output], [command]) == [output]
