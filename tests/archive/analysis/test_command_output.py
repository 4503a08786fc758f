"""The files in outputs/ were printed by the real tools, run on a small project with failing tests."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.analysis.command_output import (
    MAX_ERROR_LINES,
    MAX_FAILED_TESTS,
    MAX_LINE_CHARS,
    analyze_output,
)
from backstory.archive.analysis.results import FailedTest, OutputAnalysis

OUTPUTS = {path.stem: path.read_text("utf-8") for path in (Path(__file__).parent / "outputs").glob("*.txt")}
PYTEST_FAILURES = {
    "tests/test_cart.py::test_rounds[half - up]": "assert 2 == 3",
    "tests/test_cart.py::TestRefund::test_partial": "KeyError: 'sku'",
}
GO_FAILURES = {"TestRounds/half_up": "cart_test.go:4: Round(2.5) = 2, want 3"}
VITEST_FAILURES = {"cart.test.ts > cart > rounds half up": "expected 2 to be 3"}
MOCHA_FAILURES = {"cart > rounds half up": "assert is not defined"}


@pytest.mark.parametrize(
    ("tool", "expected_errors", "expected_passes"),
    [
        ("pytest", PYTEST_FAILURES, []),
        ("pytest_verbose", PYTEST_FAILURES, ["tests/test_cart.py::test_adds"]),
        ("unittest", {"unit.CartTest.test_rounds": "AssertionError: 2 != 3"}, ["unit.CartTest.test_adds"]),
        ("go", GO_FAILURES, []),
        ("go_verbose", GO_FAILURES, ["TestAdds", "TestRounds/down", "TestShips"]),
        ("cargo_test", {"tests::rounds": "src/lib.rs:1:67: assertion `left == right`"}, ["tests::adds"]),
        (
            "jest",
            {"j/cart.test.js > cart > rounds half up": "expect(received).toBe(expected)"},
            ["j/cart.test.js > cart > adds", "j/ship.test.js > ships"],
        ),
        ("vitest", VITEST_FAILURES, ["cart.test.ts > cart > adds"]),
        ("vitest_verbose", VITEST_FAILURES, ["cart.test.ts > cart > adds", "ship.test.ts > ships"]),
        ("mocha", MOCHA_FAILURES, ["cart > adds"]),
        ("node", MOCHA_FAILURES, ["cart > adds"]),
        ("node_tap", MOCHA_FAILURES, ["cart > adds"]),
        ("maven", {"CartTest.rounds": "expected: <3> but was: <2>", "CartTest.refunds": "no sku"}, []),
    ],
)
def test_analyze_output_names_failed_and_passed_tests(tool, expected_errors, expected_passes):
    analysis = analyze_output(OUTPUTS[tool])
    assert [test.name for test in analysis.failed_tests] == list(expected_errors)
    for test in analysis.failed_tests:
        assert expected_errors[test.name] in test.error
    assert list(analysis.passed_tests) == expected_passes
    assert (analysis.reports_failure, analysis.reports_success) == (True, False)


@pytest.mark.parametrize(
    ("tool", "failed_suite", "passed_suite"),
    [
        ("go", "example.com/shop/cart", "example.com/shop/ship"),
        ("jest", "j/cart.test.js", "j/ship.test.js"),
        ("vitest", "cart.test.ts", "ship.test.ts"),
        ("maven", "CartTest", "ShipTest"),
    ],
)
def test_analyze_output_names_suites(tool, failed_suite, passed_suite):
    analysis = analyze_output(OUTPUTS[tool])
    assert (analysis.failed_tests[0].suite, analysis.passed_suites) == (failed_suite, (passed_suite,))


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("cargo_build", "src/lib.rs:2:16: error[E0308]: mismatched types"),
        ("eslint", "1:9  error  'b' is not defined  no-undef"),
        ("javac", "Cart.java:1: error: incompatible types"),
        ("mypy", "unit.py:5: error: Incompatible types"),
        ("ruff", "unit.py:1:18: F401 [*] `os` imported but unused"),
        ("tsc", "t/cart.ts(1,7): error TS2322"),
    ],
)
def test_analyze_output_extracts_diagnostics(tool, expected):
    analysis = analyze_output(OUTPUTS[tool])
    assert analysis.error_lines[0].startswith(expected)
    assert (analysis.reports_failure, analysis.failed_tests) == (True, ())


@pytest.mark.parametrize(
    "line_format",
    [
        "{}\r",
        "[test:ci] {}",
        "\x1b[31m{}\x1b[0m",
        "web:test: {}",
        "ci\tRun tests\t2026-01-02T03:04:05.678Z {}",
    ],
)
def test_analyze_output_ignores_line_prefixes_and_colors(line_format):
    for output in OUTPUTS.values():
        decorated = "".join(line_format.format(line) + "\n" for line in output.splitlines())
        assert analyze_output(decorated) == analyze_output(output)


@pytest.mark.parametrize(
    "output",
    [
        "ok  \texample.com/shop\t0.01s\n?   \texample.com/shop/cmd\t[no test files]",
        "..x\n2 passed, 1 xfailed in 0.03s",
        "ValueError: logged by a passing test\n===== 3 passed in 0.03s =====",
        "test result: ok. 2 passed; 0 failed; 0 ignored",
        "Tests:       1 skipped, 2 passed, 3 total",
        "      Tests  3 passed (3)",
        "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 0\n[INFO] BUILD SUCCESS",
        "DONE 12 tests, 1 skipped in 0.4s",
    ],
)
def test_analyze_output_reports_success_for_passing_summary(output):
    analysis = analyze_output(output)
    assert (analysis.reports_success, analysis.reports_failure) == (True, False)


@pytest.mark.parametrize(
    "output",
    [
        "",
        "✓ Project configured\n✗ Hooks not installed\n● nginx.service",
        "Found 2 errors (2 fixed, 0 remaining).",
        "ok  \texample.com/shop\t0.01s [no tests to run]",
        "src/cart.py:12:    raise ValueError('FAILED')",
        "test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 9 filtered out",
    ],
)
def test_analyze_output_finds_nothing_in_other_output(output):
    assert analyze_output(output) == OutputAnalysis()


def test_analyze_output_names_test_when_summary_is_truncated():
    output = OUTPUTS["pytest"].partition("____ TestRefund")[0]
    assert analyze_output(output).failed_tests == (FailedTest("test_rounds[half - up]", "", "assert 2 == 3"),)


def test_analyze_output_joins_testify_error_with_its_next_line():
    output = (
        "--- FAIL: TestShip (0.00s)\n    Error:      \tReceived unexpected error:\n          \tno carrier\n"
    )
    assert analyze_output(output).failed_tests[0].error == "Error: Received unexpected error: no carrier"


def test_analyze_output_limits_counts_and_lengths():
    analysis = analyze_output(
        "".join(f"FAILED t.py::test_{index} - {index}{'x' * 900}\n" for index in range(99))
    )
    assert (len(analysis.failed_tests), len(analysis.error_lines)) == (MAX_FAILED_TESTS, MAX_ERROR_LINES)
    assert max(map(len, analysis.error_lines)) <= MAX_LINE_CHARS


@given(st.lists(st.sampled_from(sorted({*"\n".join(OUTPUTS.values()).splitlines(), "\ud800"})), max_size=30))
def test_analyze_output_is_consistent_for_shuffled_lines(lines):
    analysis = analyze_output("\n".join(lines))
    assert not (analysis.reports_success and analysis.reports_failure)
    assert analysis.reports_failure or not analysis.failed_tests
    assert all(test.name for test in analysis.failed_tests)
