"""Extract test results and error lines from the output of a command, in linear time."""

import re
from functools import cache, lru_cache
from typing import Any, NamedTuple

import re2

from backstory.archive.analysis.output_rules import (
    JAVASCRIPT_RUNNER_PATTERN,
    LINE_PREFIX_PATTERN,
    LINE_RULES,
    LOG_LEVEL_PREFIXES,
    LineKind,
)
from backstory.archive.analysis.results import FailedTest, OutputAnalysis

MAX_FAILED_TESTS = 50
MAX_ERROR_LINES = 20
MAX_LINE_CHARS = 300
_MAX_TREE_DEPTH = 8
_TITLE_SEPARATOR = " > "
_JAVASCRIPT_KINDS = (LineKind.FAILED_TREE_ITEM, LineKind.PASSED_TREE_ITEM, LineKind.FAILED_TITLE)
_LINE_PREFIX = f"(?m)^(?:{LINE_PREFIX_PATTERN})"
_ANY_RULE = f"(?m)^(?:{'|'.join(pattern for _, pattern in LINE_RULES)})"
_ANSI_ESCAPE = r"\x1b\[[0-9;?]{0,30}[A-Za-z]"
_MOCHA_FAILURE = r"(?m)^  \d+\) ((?:.{1,200}\n {5,30}+){0,7}.{1,200}):$"
_TREE_TITLE = r"(?:(?:FAIL|PASS|❯|▶|✓|# Subtest:) +)?(.*?)(?: \(\d[^()]*\)(?: \d+m?s)?)?$"
_ASSERTION_WORD = r"(?i)\b(?:want|got|expect|unexpected|should|must|fail|error|mismatch|missing|timed out)"


def analyze_output(output: str) -> OutputAnalysis:
    """Analyze the complete `output` of one command. Ignore the result if the command only reads files."""
    if "\x1b" in output:
        output = re.sub(_ANSI_ESCAPE, "", output)
    data = _compile_re2(_LINE_PREFIX).sub(
        _replace_line_prefix, output.replace("\r\n", "\n").encode(errors="replace")
    )
    output = data.decode()
    is_javascript = _compile_re2(JAVASCRIPT_RUNNER_PATTERN).search(data) is not None
    if is_javascript and " failing\n" in output:
        output = re.sub(_MOCHA_FAILURE, _join_mocha_title, output)
    lines = output.split("\n")
    texts = [line.lstrip()[:MAX_LINE_CHARS].rstrip() for line in lines]
    if not _compile_re2(_ANY_RULE).search("\n".join(texts).encode()):  # most commands run no test or build
        return OutputAnalysis()
    parser = _OutputParser(is_javascript)
    for line, text in zip(lines, texts, strict=True):
        if text:
            parser.add_line(text, line.index(text[0]))
    return parser.build_analysis()


def _replace_line_prefix(match: Any) -> bytes:
    return bytes(match[0]) if match[0].startswith(LOG_LEVEL_PREFIXES) else b""


class _ParsedLine(NamedTuple):
    kind: LineKind
    name: str
    suite: str
    error: str


class _OutputParser:
    def __init__(self, is_javascript: bool) -> None:
        self._is_javascript = is_javascript
        self._failed_suites: dict[str, str] = {}  # by test name
        self._tests_without_suite: list[str] = []
        self._tree_failures: dict[str, None] = {}
        self._passed_tests: dict[str, None] = {}
        self._passed_suites: dict[str, None] = {}
        self._test_errors: dict[str, list[str]] = {}  # by test name or header
        self._error_lines: list[tuple[str, str]] = []  # each with the test that must fail for it to count
        self._headers: dict[str, None] = {}
        self._ancestors: list[tuple[int, str]] = []  # indentation and text
        self._current_test = self._current_suite = self._previous_text = ""
        self._has_failure = self._has_success = False

    def add_line(self, text: str, indentation: int) -> None:
        if self._is_javascript:
            while self._ancestors and self._ancestors[-1][0] >= indentation:
                self._ancestors.pop()
        if self._previous_text.startswith("thread '") and self._previous_text.endswith(":"):
            self._add_error(f"{self._previous_text.partition('panicked at ')[2]} {text}")
        elif self._previous_text.startswith("Error: ") and self._previous_text.endswith(":"):  # testify
            self._add_error(" ".join(f"{self._previous_text} {text}".split()), self._current_test)
        elif (line := _parse_line(text)) and (self._is_javascript or line.kind not in _JAVASCRIPT_KINDS):
            self._apply_rule(text, *line)
        if self._is_javascript and len(self._ancestors) < _MAX_TREE_DEPTH:
            self._ancestors.append((indentation, text))
        self._previous_text = text

    def _apply_rule(self, text: str, kind: LineKind, name: str, suite: str, error: str) -> None:
        match kind:
            case LineKind.FAILED_TEST:
                self._add_failure(name, suite, error)
            case LineKind.FAILED_TITLE:
                self._add_failure(_join_title(self._current_suite, name), self._current_suite)
            case LineKind.FAILED_TREE_ITEM:
                self._current_test = self._get_tree_title(name)
                self._tree_failures[self._current_test] = None
            case LineKind.PASSED_TEST | LineKind.PASSED_TREE_ITEM:
                self._passed_tests[name if kind is LineKind.PASSED_TEST else self._get_tree_title(name)] = (
                    None
                )
                self._current_test = ""
            case LineKind.TEST_HEADER:
                self._current_test = name
                if not text.startswith("="):  # Go prints a header for passing tests too
                    self._headers[name] = None
            case LineKind.FAILED_SUITE:
                self._current_suite, self._current_test, self._has_failure = suite, "", True
            case LineKind.FAILED_PACKAGE:
                self._failed_suites |= dict.fromkeys(self._tests_without_suite, suite)
                self._tests_without_suite, self._current_test, self._has_failure = [], "", True
            case LineKind.PASSED_SUITE:
                self._passed_suites[suite] = None
            case _:
                self._apply_message_rule(kind, text, error)

    def _apply_message_rule(self, kind: LineKind, text: str, error: str) -> None:
        match kind:
            case LineKind.DIAGNOSTIC:
                self._add_error(text)
                self._has_failure = True
            case LineKind.DIAGNOSTIC_LOCATION if self._error_lines[-1:] == [(self._previous_text, "")]:
                self._error_lines[-1] = f"{error}: {self._previous_text}", ""
            case LineKind.EXCEPTION if not (text.startswith("thread '") and text.endswith(":")):
                self._add_error(error or text)
            case LineKind.TEST_LOG if not (text.startswith("Error: ") and text.endswith(":")):
                self._add_error(" ".join(text.split()), self._current_test)
            case LineKind.FAILURE_SUMMARY:
                self._has_failure = True
            case LineKind.SUCCESS_SUMMARY:
                self._has_success = True

    def _add_failure(self, name: str, suite: str, error: str = "") -> None:
        self._failed_suites[name] = suite or self._failed_suites.get(name, "")
        self._current_test = name
        if not suite:
            self._tests_without_suite.append(name)
        if error:
            self._add_error(error)
        if suite.endswith(".py"):  # pytest prints a test's output under a separate header
            self._current_test = ""

    def _add_error(self, text: str, required_failure: str = "") -> None:
        self._error_lines.append((text, required_failure))
        self._test_errors.setdefault(self._current_test, []).append(text)

    def _get_tree_title(self, name: str) -> str:
        matches = (_compile_pattern(_TREE_TITLE).match(text) for _, text in self._ancestors if text[0] != ">")
        return _join_title(*(match[1] for match in matches if match), name)

    def build_analysis(self) -> OutputAnalysis:
        failed_tests = [
            FailedTest(name, suite, self._select_error(name))
            for name, suite in list(self._merge_failures().items())[:MAX_FAILED_TESTS]
        ]
        has_failure = self._has_failure or bool(failed_tests)
        # A test's log is noisy: only the line that was selected as its error is kept.
        selected_errors = {test.error for test in failed_tests}
        error_lines = dict.fromkeys(
            text[:MAX_LINE_CHARS] for text, test in self._error_lines if not test or text in selected_errors
        )
        return OutputAnalysis(
            failed_tests=tuple(failed_tests),
            passed_tests=tuple(name for name in self._passed_tests if name not in self._failed_suites),
            passed_suites=tuple(self._passed_suites),
            error_lines=tuple(error_lines)[:MAX_ERROR_LINES],
            reports_failure=has_failure,
            reports_success=not has_failure and (self._has_success or bool(self._passed_suites)),
        )

    def _merge_failures(self) -> dict[str, str]:
        """Return the suite of each failed test. Runners list a test several times, and its parents too."""
        failures = dict(self._failed_suites)
        leaf_names = {_get_leaf_title(name): name for name in failures}
        for name in self._tree_failures:
            if (known_name := leaf_names.setdefault(_get_leaf_title(name), name)) == name:
                root = name.partition(_TITLE_SEPARATOR)[0]
                failures.setdefault(name, root if re.fullmatch(r"\S+\.[cm]?[jt]sx?", root) else "")
            else:
                self._test_errors.setdefault(known_name, self._test_errors.get(name, []))
        if not failures:  # the list of failures was truncated, but their output was not
            failures = {name: "" for name in self._headers if name in self._test_errors}
        parents = {name.rpartition(_TITLE_SEPARATOR)[0] for name in failures}
        parents |= {name.rpartition("/")[0] for name in failures if name.startswith("Test")}
        return {name: suite for name, suite in failures.items() if name not in parents}

    def _select_error(self, name: str) -> str:
        pytest_header = name.partition(".py::")[2].replace("::", ".") or name
        errors = self._test_errors.get(pytest_header) or self._test_errors.get(name) or [""]
        if not name.startswith(("Test", "Example", "Fuzz")):
            return errors[0]
        # Go prints `t.Log` and `t.Error` alike.
        assertions = [text for text in errors if text.startswith(("Error: ", "panic: "))]
        return (assertions or [text for text in errors if re.search(_ASSERTION_WORD, text)] or errors[-1:])[0]


@lru_cache(maxsize=8192)  # each run of a test suite prints mostly the same lines
def _parse_line(text: str) -> _ParsedLine | None:
    if not (indexes := _get_rule_set().Match(text.encode())):
        return None
    kind, pattern = LINE_RULES[min(indexes)]
    if not (match := _compile_pattern(pattern).match(text)):
        return None
    groups = match.groupdict("")
    name, suite, error = (groups.get(key, "").strip() for key in ("name", "suite", "error"))
    if name and suite and re.search(r"\.(?:[cm]?[jt]sx?|vue|svelte)$", suite):
        name = _join_title(suite, name)
    return _ParsedLine(kind, name, suite, error)


def _join_title(*titles: str) -> str:
    return _TITLE_SEPARATOR.join(filter(None, titles)).replace(" › ", _TITLE_SEPARATOR)


def _get_leaf_title(name: str) -> str:
    return name.rpartition(_TITLE_SEPARATOR)[2]


def _join_mocha_title(match: re.Match[str]) -> str:
    return "● " + _join_title(*map(str.strip, match[1].split("\n")))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@cache
def _compile_re2(pattern: str) -> Any:
    options = re2.Options()
    options.never_capture = True  # the rules share group names
    return re2.compile(pattern.encode(), options)


@cache
def _get_rule_set() -> Any:
    """One automaton selects the rule, so `re` compiles only the patterns that occur."""
    rule_set = re2.Set.MatchSet()
    for _, pattern in LINE_RULES:
        rule_set.Add(pattern)
    rule_set.Compile()
    return rule_set
