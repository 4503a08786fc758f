"""Which failures stay open after later commands, for each ecosystem's spellings."""

import pytest

from backstory.app.brief.command_runs import collect_command_runs
from backstory.app.brief.open_failures import find_open_failures
from backstory.archive.analysis.command_output import analyze_output
from backstory.archive.model.messages import Message

PYTEST_FAILURE = "FAILED tests/test_cart.py::test_total - assert 1 == 2\n1 failed in 0.1s"
GO_FAILURE = (
    "--- FAIL: TestTotal (0.00s)\n    cart_test.go:9: got 1, want 2\nFAIL\nFAIL\texample.com/shop/cart\t0.1s"
)
CARGO_FAILURE = "test cart::tests::total ... FAILED\ntest result: FAILED. 0 passed; 1 failed"
VITEST_FAILURE = (
    " FAIL  src/cart.test.ts > cart > total\nAssertionError: expected 1 to be 2\n Tests  1 failed (1)"
)


def find_failures(*steps, request_position=-1):
    """Each step is a command that passed, or a command and its failing output."""
    messages = []
    for index, step in enumerate(steps):
        command, output = (step, "") if isinstance(step, str) else step
        result = Message("output", output, "", call=str(index), exit=int(bool(output)), failed=bool(output))
        result.failed_tests = analyze_output(output).failed_tests
        messages += [Message("command", command, "", call=str(index)), result]
    return find_open_failures(
        collect_command_runs(messages), request_position=request_position, edit_position=-1
    )


@pytest.mark.parametrize(
    ("failed_command", "output", "resolving_commands", "unrelated_commands"),
    [
        (
            "pytest -x",
            PYTEST_FAILURE,
            ["uv run pytest tests/test_cart.py", "pytest -k 'tax or total'", "pytest tests/", "make test"],
            ["pytest tests/test_tax.py", "pytest -k tax", "pytest --collect-only", "npm test", "ruff check"],
        ),
        (
            "go test ./cart/ -run TestTotal -v",
            GO_FAILURE,
            [
                "go test ./... -count=1",
                "cd /shop && go test -run 'TestTax|TestTot' ./cart | tail",
                "just test",
            ],
            ["go test ./tax/...", "go test ./... -run TestTax", "go build ./...", "just test-e2e"],
        ),
        (
            "go test -tags=integration ./cart",
            GO_FAILURE,
            ["make test-integration", "mise run test:ci", "go test -tags integration ./..."],
            ["make test", "go test ./..."],
        ),
        (
            "cargo test -p shop cart::tests::total -- --nocapture",
            CARGO_FAILURE,
            ["cargo test", "cargo test --workspace", "cargo test -p shop", "cargo test total"],
            ["cargo test -p billing", "cargo test tax", "cargo build", "pnpm test"],
        ),
        (
            "npx vitest run src/cart.test.ts",
            VITEST_FAILURE,
            [
                "npm test",
                "pnpm run test -- src/cart.test.ts",
                "pnpm vitest run -t total",
                "yarn vitest --run",
            ],
            ["npm run test:e2e", "npx vitest run src/tax.test.ts", "npx tsc --noEmit", "cargo test"],
        ),
    ],
)
def test_failed_test_is_resolved_only_by_run_that_includes_it(
    failed_command, output, resolving_commands, unrelated_commands
):
    commands = [*resolving_commands, *unrelated_commands]

    still_open = [command for command in commands if find_failures((failed_command, output), command)]

    assert still_open == unrelated_commands


def test_later_failure_of_same_test_replaces_earlier_one():
    [failure] = find_failures(("make test", GO_FAILURE), ("go test ./cart -run Total", GO_FAILURE))
    assert failure.run.command == "go test ./cart -run Total"


def test_compiler_error_does_not_resolve_failed_test():
    failures = find_failures(("go test ./...", GO_FAILURE), ("go test ./...", "cart.go:3:1: undefined: x"))
    assert [[test.name for test in failure.tests] for failure in failures] == [["TestTotal"], []]


def test_commit_resolves_failed_test_only_after_passing_run():
    failing_step = ("pytest -m slow", PYTEST_FAILURE)
    assert find_failures(failing_step, "git commit -m 'Add a failing test'")
    assert not find_failures(failing_step, "tox", "git add -A && git commit -m Fix")


def test_chained_checks_are_resolved_separately():
    failing_step = ("npm run lint && npx tsc", "error: bad")
    assert find_failures(failing_step, "npm run lint")
    assert not find_failures(failing_step, "npm run lint", "npx tsc --noEmit")


def test_incidental_errors_are_dropped():
    assert not find_failures(("jq '.a[' out.json", "jq: error: syntax error, unexpected $end"))
    assert not find_failures(("cat notes.md", "No such file"), "ls")
    assert not find_failures(("git push", "rejected"), "git pull", "git push -u")
    assert not find_failures(("./deploy.sh", "denied"), request_position=5)
    assert find_failures(("./deploy.sh", "denied"), "ls")
