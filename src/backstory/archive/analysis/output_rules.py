"""The line formats of test runners, compilers and linters.

Each pattern is valid in both RE2 and `re`, and is matched at the start of a line without its indentation.
The first matching row applies. The optional groups are `name`, `suite` and `error`.
"""

from enum import Enum, auto


class LineKind(Enum):
    IGNORED = auto()
    FAILED_TEST = auto()
    PASSED_TEST = auto()
    FAILED_TREE_ITEM = auto()  # a test title whose parents are the less indented lines above it
    PASSED_TREE_ITEM = auto()
    FAILED_TITLE = auto()  # a full title, within the last failed suite
    TEST_HEADER = auto()  # the following lines are the output of test `name`
    FAILED_SUITE = auto()  # printed before the suite's tests
    FAILED_PACKAGE = auto()  # printed after the suite's tests
    PASSED_SUITE = auto()
    DIAGNOSTIC = auto()  # an error line that implies failure
    DIAGNOSTIC_LOCATION = auto()  # the location of the diagnostic on the previous line
    EXCEPTION = auto()  # an error line that a passing run can also print
    TEST_LOG = auto()  # an error line only if its test fails
    FAILURE_SUMMARY = auto()
    SUCCESS_SUMMARY = auto()


_NONZERO = r"[1-9]\d*"
_JS_FILE = r"(?:\|[^|]+\| |[\w@/-]+ +)?(?P<suite>\S+\.(?:[cm]?[jt]sx?|vue|svelte))"
_JS_DURATION = r"(?: +[(\[]?\d[\d.]* ?m?s[)\]]?)?$"
_PYTEST_ID = r"(?P<name>(?P<suite>\S+\.py)::[^\s\[]+(?:\[.*?\])?)"
_UNITTEST_ID = r"\w+ \((?P<name>(?P<suite>[\w.]+)\.\w+)\)"
_JAVA_CLASS = r"(?:[a-z]\w*\.)*"
_MAVEN_LEVEL = r"(?:\[(?:INFO|WARNING|ERROR)\] +)?"
_SOURCE_FILE = r"\S+\.(?:go|pyi?|[cm]?[jt]sx?|vue|rs|java|kt|cc?|cpp|h|sh)"

_GO_RULES = (
    (LineKind.FAILED_TEST, r"--- FAIL: (?P<name>\S+)"),
    (
        LineKind.FAILED_TEST,
        r"(?:=== FAIL:|FAIL) (?P<suite>[^\s.]\S*|\.)[ .](?P<name>(?:Test|Example|Fuzz)\S*) \(",
    ),
    (LineKind.PASSED_TEST, r"--- PASS: (?P<name>\S+)"),
    (LineKind.TEST_HEADER, r"=== (?:RUN|CONT|NAME) +(?P<name>\S+)"),
    (LineKind.FAILED_PACKAGE, r"FAIL\s+(?P<suite>\S+)\s+(?:[\d.]+s|\[(?:build|setup) failed\])"),
    (LineKind.IGNORED, r"ok\s.*\[no tests to run\]"),
    (LineKind.PASSED_SUITE, r"ok\s+(?P<suite>\S+)\s+(?:[\d.]+s|\(cached\))"),
    (LineKind.PASSED_SUITE, r"✓  (?P<suite>\S+) \((?:[\d.m]+s|cached)\)"),  # gotestsum
    (LineKind.TEST_LOG, r"\w+_test\.go:\d+: \S|(?:Error|Messages): +\t"),
    (LineKind.DIAGNOSTIC, r"panic: |fatal error: |WARNING: DATA RACE|(?:vet: )?\S+\.go:\d+:\d+: \S"),
    (LineKind.FAILURE_SUMMARY, rf"FAIL$|{_NONZERO} issues:$|DONE \d+ tests.* {_NONZERO} (?:failure|error)"),
    (LineKind.SUCCESS_SUMMARY, rf"PASS$|DONE {_NONZERO} tests"),
)
_PYTHON_RULES = (
    (LineKind.FAILED_TEST, rf"(?:\[gw\d+\] \[ *\d+%\] )?(?:FAILED|ERROR) {_PYTEST_ID}(?: - (?P<error>.*))?$"),
    (LineKind.FAILED_TEST, rf"{_PYTEST_ID} (?:FAILED|ERROR)\b"),
    (LineKind.PASSED_TEST, rf"{_PYTEST_ID} PASSED\b"),
    (LineKind.PASSED_TEST, rf"(?:\[gw\d+\] \[ *\d+%\] )?PASSED {_PYTEST_ID}$"),
    (LineKind.PASSED_SUITE, r"(?P<suite>\S+\.py) [.sx]+ +\[100%\]$"),
    (LineKind.TEST_HEADER, r"_+ (?:ERROR at \w+ of )?(?P<name>[\w.]+(?:\[.*\])?) _+$"),
    (LineKind.FAILED_TEST, rf"(?:FAIL|ERROR): {_UNITTEST_ID}"),
    (LineKind.FAILED_TEST, rf"{_UNITTEST_ID} \.\.\. (?:FAIL|ERROR)$"),
    (LineKind.PASSED_TEST, rf"{_UNITTEST_ID} \.\.\. ok$"),
    (LineKind.EXCEPTION, r"E {3}(?P<error> *[\w\"'].*)"),
    (LineKind.DIAGNOSTIC, r"ERROR \S+\.py(?: - |$)|\S+\.pyi?:\d+:\d+:? (?:[A-Z]{1,5}\d{3,4}\b|- error)"),
    (LineKind.EXCEPTION, r"[A-Z]{1,5}\d{3,4} (?:\[\*\] )?\D"),  # Ruff; its summary reports the failure
    (LineKind.IGNORED, r"Found \d+ errors? \(\d+ fixed, 0 remaining\)"),
    (LineKind.FAILURE_SUMMARY, rf"Found {_NONZERO} (?:errors?|diagnostics?)\b|FAILED \((?:failures|errors)="),
    (LineKind.FAILURE_SUMMARY, rf"(?:=+ )?(?:\d+ \w+, )*{_NONZERO} (?:failed|errors?)(?:,| in \d|$)"),
    (LineKind.FAILURE_SUMMARY, r"Traceback \(most recent call last\):|\d+ files? would be reformatted"),
    (LineKind.SUCCESS_SUMMARY, rf"(?:=+ )?{_NONZERO} passed(?:,| in \d| \(\d)|Ran {_NONZERO} tests? in \d"),
)
_RUST_RULES = (
    (LineKind.FAILED_TEST, r"test (?P<name>\S.*?)(?: - should panic)? \.\.\. FAILED"),
    (LineKind.PASSED_TEST, r"test (?P<name>\S.*?)(?: - should panic)? \.\.\. ok"),
    (LineKind.FAILED_TEST, r"(?P<name>\S+) --- FAILED$"),  # --quiet
    (LineKind.FAILED_TEST, r"FAIL \[ *[\d.]+s\] +(?:\([ \d/]+\) +)?\S+ (?P<name>\S+)$"),  # nextest
    (LineKind.PASSED_TEST, r"PASS \[ *[\d.]+s\] +(?:\([ \d/]+\) +)?\S+ (?P<name>\S+)$"),
    (LineKind.TEST_HEADER, r"---- (?P<name>\S.*) stdout ----$"),
    (LineKind.EXCEPTION, r"thread '.*' (?:\(\d+\) )?panicked at "),
    (LineKind.DIAGNOSTIC, r"error\[[\w-]+\]: |error: could not compile "),
    (LineKind.DIAGNOSTIC_LOCATION, r"--> (?P<error>\S+:\d+:\d+)$"),
    (LineKind.FAILURE_SUMMARY, r"test result: FAILED|error: (?:doc)?test (?:run )?failed|Diff in \S+\.rs"),
    (LineKind.SUCCESS_SUMMARY, rf"test result: ok\. {_NONZERO}|Summary \[.*\] \d+ tests? run: {_NONZERO}"),
)
_JAVASCRIPT_RULES = (
    (LineKind.FAILED_TEST, rf"(?:FAIL|×) +{_JS_FILE} > (?P<name>.+?){_JS_DURATION}"),  # Vitest
    (LineKind.PASSED_TEST, rf"✓ +{_JS_FILE} > (?P<name>.+?){_JS_DURATION}"),
    (
        LineKind.FAILED_TEST,
        rf"\d+\) (?:\[[^\]]+\] › )?{_JS_FILE}:\d+:\d+ › (?P<name>.+?)[ ─]*$",
    ),  # Playwright
    (LineKind.FAILED_SUITE, rf"FAIL +{_JS_FILE}(?: |$)"),
    (LineKind.FAILED_SUITE, rf"❯ {_JS_FILE} \(\d+ tests? \| {_NONZERO} failed"),
    (LineKind.PASSED_SUITE, rf"PASS +{_JS_FILE}(?: |$)"),
    (LineKind.PASSED_SUITE, rf"✓ +{_JS_FILE} +\(\d+(?: tests?\b|\))"),
    (
        LineKind.IGNORED,
        r"● (?:Console|.*Warning|Validation Error)|✖ (?:failing tests:|\d+ problems? \(0 err)",
    ),
    (LineKind.IGNORED, r"not ok .*# (?:TODO|SKIP)"),
    (LineKind.DIAGNOSTIC, r"● Test suite failed to run|\d+:\d+ +error +\S"),  # the second is ESLint
    (
        LineKind.FAILURE_SUMMARY,
        rf"✖ {_NONZERO} problems? \(|(?:Tests|Test Suites|Test Files):? +{_NONZERO} fail",
    ),
    (LineKind.FAILURE_SUMMARY, rf"{_NONZERO} (?:failing|fail)$|(?:ℹ|#) fail {_NONZERO}$|ELIFECYCLE "),
    (LineKind.SUCCESS_SUMMARY, rf"Tests:? +(?:\d+ \w+, )*{_NONZERO} passed|{_NONZERO} (?:passing \(|pass$)"),
    (LineKind.SUCCESS_SUMMARY, rf"(?:ℹ|#) pass {_NONZERO}$"),
    (LineKind.FAILED_TITLE, r"● (?P<name>.+)"),
    (LineKind.FAILED_TEST, rf"\(fail\) (?P<name>.+?){_JS_DURATION}"),  # Bun
    (LineKind.PASSED_TEST, rf"\(pass\) (?P<name>.+?){_JS_DURATION}"),
    (LineKind.FAILED_TREE_ITEM, rf"(?:✕|×|✖|✗|not ok \d+(?: -)?) (?P<name>.+?){_JS_DURATION}"),
    (LineKind.PASSED_TREE_ITEM, rf"(?:✓|✔|√|ok \d+(?: -)?) (?P<name>.+?){_JS_DURATION}"),
    (LineKind.EXCEPTION, r"expect\(\w.*\)\.\w+|(?:Expected|Received): |→ (?P<error>expected .*)"),
)
_JAVA_RULES = (
    (
        LineKind.FAILED_TEST,  # Surefire
        rf"{_MAVEN_LEVEL}{_JAVA_CLASS}(?P<name>(?P<suite>[A-Z][\w$]*)\.\w+)\S*.* Time elapsed: .*<<< ",
    ),
    (LineKind.FAILED_TEST, r"\[ERROR\]   (?P<name>(?P<suite>[A-Z][\w$]*)\.\w+)\S* (?:» )?(?P<error>.*)"),
    (
        LineKind.PASSED_SUITE,
        rf"{_MAVEN_LEVEL}Tests run: \d+, Failures: 0, Errors: 0.* in {_JAVA_CLASS}(?P<suite>[\w$]+)$",
    ),
    (LineKind.FAILED_TEST, rf"{_JAVA_CLASS}(?P<name>(?P<suite>[A-Z][\w$]*) > .+) FAILED$"),  # Gradle
    (LineKind.PASSED_TEST, rf"{_JAVA_CLASS}(?P<name>(?P<suite>[A-Z][\w$]*) > .+) PASSED$"),
    (LineKind.DIAGNOSTIC, r"\[ERROR\] \S+\.(?:java|kt):|e: \S+\.kts?:"),
    (
        LineKind.SUCCESS_SUMMARY,
        rf"{_MAVEN_LEVEL}Tests run: {_NONZERO}, Failures: 0, Errors: 0|> Task \S*:test$",
    ),
    (
        LineKind.FAILURE_SUMMARY,
        rf"{_MAVEN_LEVEL}(?:BUILD FAIL(?:URE|ED)|Tests run: .*(?:Failures|Errors): [1-9])",
    ),
    (LineKind.DIAGNOSTIC, r'Exception in thread "'),
)
_GENERIC_RULES = (
    (LineKind.DIAGNOSTIC, rf"{_SOURCE_FILE}(?::\d+|\(\d+,\d+\))+(?::| -) (?:fatal )?error\b"),
    (LineKind.DIAGNOSTIC, r"error TS\d+: |g?make(?:\[\d+\])?: \*\*\* "),
    (LineKind.FAILURE_SUMMARY, r"ERROR task failed|npm (?:ERR!|error) |error: Recipe .* failed"),
    (LineKind.EXCEPTION, r"(?:[\w$]+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?: \[\w+\])?(?:: +\S| at \S+:\d)"),
    (LineKind.EXCEPTION, r"(?:error|fatal): \S|(?:\S+: )+command not found"),
)

LINE_RULES = (*_GO_RULES, *_PYTHON_RULES, *_RUST_RULES, *_JAVASCRIPT_RULES, *_JAVA_RULES, *_GENERIC_RULES)

# Other programs print check marks and bullets too, so they count as tests only if the output matches this.
JAVASCRIPT_RUNNER_PATTERN = (
    r"\d (?:passing|failing)\b|Tests:? +\d+ (?:failed|passed)|(?:ℹ|#) (?:pass|fail) \d|TAP version|1\.\.\d+\n"
    r"|\.(?:test|spec)\.[cm]?[jt]sx?\b|(?:✕|×|✖) .*\d ?ms\b"
)
# What task runners, container tools and CI services put before each line of a child process, in RE2 syntax
LINE_PREFIX_PATTERN = (
    r"(?:[^\t\n]+\t[^\t\n]+\t)?\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z ?(?:##\[error\])?"
    r"|\[[\w:@/.-]{1,40}\] "
    r"|[\w@/.-]{1,60}[: ](?:test|lint|build|typecheck|check)[\w:-]{0,20}: "
    r"|[\w.-]{1,40}[-_]\d+ +\| |#\d+ \d+\.\d+ "
)
# These resemble such a prefix, but are part of Maven's and pytest's own lines.
LOG_LEVEL_PREFIXES = (b"[INFO", b"[WARN", b"[ERROR", *(b"[gw%d" % digit for digit in range(10)))
