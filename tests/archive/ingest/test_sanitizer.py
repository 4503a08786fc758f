"""Facts are extracted before truncation, and no stored field has a secret."""

import json
from hashlib import sha256
from zlib import crc32

import pytest

from backstory import Archive
from backstory.archive.ingest.sanitizer import Sanitizer
from backstory.archive.ingest.truncation import MAX_DIFF_CHARS
from backstory.archive.model.messages import FileEdit, Message
from tests.histories import ClaudeLog, find_files_containing, get_message_texts, search_session_ids
from tests.support import make_fake_token

NOISE = "".join(f"downloading module {index}\n" for index in range(300))
GO_FAILURE = (
    "--- FAIL: TestRound (0.00s)\n    cart_test.go:9: got 1004, want 1005\nFAIL\nFAIL\tshop/cart\t0.1s\n"
)


def get_outputs():
    return [message for message in Archive().transcript("s1").messages if message.role == "output"]


def sanitize_edit(edit):
    message = Message("edit", "", "", files=(edit.path,), edits=(edit,))
    [[sanitized]] = Sanitizer(None, all_output=False).iter_batches([message])
    return sanitized.edits[0]


def store_under_older_rules(path, replacements, **fields):
    """Apply `replacements`, which keep each length, as if the first version of the rules had missed them."""
    markdown, sidecar_path = path.read_text(), path.with_suffix(".meta.json")
    for old, new in replacements.items():
        markdown = markdown.replace(old, new)
    fields |= {"redaction": 1, "content_sha256": sha256(markdown.encode()).hexdigest()}
    path.write_bytes(markdown.encode())
    sidecar_path.write_text(json.dumps(json.loads(sidecar_path.read_text()) | fields))


def test_failure_in_middle_of_piped_output_is_extracted_and_kept(home, repo):
    ClaudeLog(home, repo).add_prompt("go").add_command("go test ./... | tee log", NOISE + GO_FAILURE + NOISE)

    [output] = get_outputs()

    assert (output.verdict, [test.name for test in output.failed_tests]) == ("failed", ["TestRound"])
    assert "cut ...]\n--- FAIL: TestRound (0.00s)\n    cart_test.go:9: got 1004, want 1005\n" in output.text
    assert len(output.text) < 3000


def test_output_of_read_only_command_has_no_test_results(home, repo):
    ClaudeLog(home, repo).add_prompt("go").add_command("git show HEAD:ci.log", GO_FAILURE)

    assert [(output.verdict, output.failed_tests) for output in get_outputs()] == [("", ())]


def test_passed_tests_are_those_that_failed_in_an_earlier_sync(home, repo):
    log = ClaudeLog(home, repo).add_prompt("go").add_command("go test ./...", GO_FAILURE, exit=1)
    Archive().sync()

    log.add_command("go test -v ./...", "--- PASS: TestRound (0.00s)\n--- PASS: TestTax (0.00s)\nPASS\n")

    assert get_outputs()[-1].passed_tests == ("TestRound",)


@pytest.mark.parametrize(
    ("path", "is_stored"), [(".env", False), ("C:\\x\\id_rsa", False), (".env.example", True)]
)
def test_diff_of_secret_file_is_dropped(path, is_stored):
    assert bool(sanitize_edit(FileEdit(path, diff="@@\n+COLOR=blue\n")).diff) == is_stored


def test_diff_is_redacted_then_truncated_at_line_boundary():
    lines = [f"+token = '{make_fake_token()}'", *(f"+  line {index}" for index in range(20_000))]

    edit = sanitize_edit(FileEdit("a.py", diff="\n".join(["@@", *lines, ""])))

    assert make_fake_token() not in edit.diff
    assert edit.truncated
    assert MAX_DIFF_CHARS - 20 < len(edit.diff) <= MAX_DIFF_CHARS
    first_omitted = int(edit.diff.split()[-1]) + 1
    assert edit.omitted_line_hashes == tuple(
        crc32(b"line %d" % index) for index in range(first_omitted, 20_000)
    )


@pytest.mark.parametrize("is_incremental", [False, True])
def test_caught_secret_is_redacted_before_and_after_its_first_match(home, repo, is_incremental):
    password, log = make_fake_token()[4:20], ClaudeLog(home, repo)
    for prompt in (f"try {password} there", f"DB_PASSWORD={password}", f"and {password} again"):
        log.add_turn(prompt, "filler " * 3000)
        if is_incremental:
            Archive().sync()

    assert [text.count("[REDACTED_") for text in get_message_texts("s1", "user")] == [1, 1, 1]
    assert find_files_containing(home / ".aicx/store", password) == []
    assert search_session_ids(password) == []


def test_text_stored_under_older_rules_is_redacted_again_and_never_served(home, repo):
    token, filler, root = make_fake_token(), "x" * len(make_fake_token()), home / ".aicx"
    log = ClaudeLog(home, repo).add_turn(f"deploy with {filler}")
    [path] = Archive().sync().paths
    log.path.unlink()
    Archive().sync()
    store_under_older_rules(root / path, {filler: token}, title=token)

    assert Archive(sync=False).transcript("s1").messages[0].text == "deploy with [REDACTED_GITHUB_TOKEN]"
    Archive().sync()
    assert find_files_containing(root, token) == []
    assert search_session_ids("deploy") == ["s1"]


def test_value_caught_by_newer_rules_is_redacted_in_whole_session_without_log(home, repo):
    password, root, log = make_fake_token()[4:20], home / ".aicx", ClaudeLog(home, repo)
    placeholder = "x" * len(password)
    for prompt in (f"try {placeholder}", f"db-nickname={placeholder}", f"and {placeholder}"):
        log.add_turn(prompt, "filler " * 3000)
    paths = Archive().sync().paths
    log.path.unlink()
    for path in paths:
        store_under_older_rules(root / path, {placeholder: password, "db-nickname": "DB_PASSWORD"})

    Archive().sync()

    assert len(paths) == 3
    assert find_files_containing(root / "store", password) == []
