"""What common programs do, judged from their arguments."""

import re
from collections.abc import Sequence

from backstory.archive.analysis.shell_syntax import ShellWord

_MAX_MATCHED_WORDS = 12
_OPTIONS = r"(?: -\S+)*"
# Each is matched against the arguments joined with spaces.
_LAUNCHER = (
    r"(?:env(?: -u \S+| -\S+)*|time|nice(?: -n \d+)?|nohup|sudo|exec|command(?! -)|xvfb-run|\w+=\S*"
    rf"|g?timeout(?: -[sk] \S+| -\S+)* \S+|(?:npx|bunx|uvx|pnpx){_OPTIONS}|(?:python[\d.]*|py){_OPTIONS} -m"
    r"|(?:uv|poetry|pipenv|pdm|hatch|pipx|coverage) run(?: --(?:with|extra|group|python|project) \S+| -\S+)*"
    r"|(?:npm|pnpm|yarn|bundle) (?:exec|dlx)(?: --)?|mise (?:exec|x)(?: \S+)*? --) "
)
_TASK_RUNNER = (
    r"(?:npm|pnpm|yarn|bun|deno|turbo|nx|make|just|mise|task|rake|poe|gradlew?|mvnw?)(?: \S+)*? \S*?\b"
)
_TEST = (
    r"(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|gotestsum|ctest|bats"
    r"|(?:go|deno|dotnet|swift|mix|bazel|playwright)(?: -C \S+)? test|cargo(?: \+\S+)? (?:test|t|nextest)"
    rf"|(?:node|tsx)(?: \S+)*? --test|python[\d.]* \S*(?:manage\.py test|test_\w+\.py)|\S*tests?\.sh"
    rf"|{_TASK_RUNNER}(?:tests?|e2e|verify|vitest|jest)\b\S*)(?: |$)"
)
_CHECK = (
    r"(?:mypy|pyright|ty|ruff check|ruff format.* --check|flake8|pylint|tsc|vue-tsc|eslint|oxlint|biome|javac"
    r"|rustc|gcc|clang|shellcheck|golangci-lint|staticcheck|pre-commit|py_compile|go(?: -C \S+)? (?:build"
    r"|vet)"
    r"|cargo(?: \+\S+)? (?:build|check|clippy|fmt.* --check)|make$|(?:mvnw?|gradlew?)(?: \S+)*? (?:install"
    r"|package)"
    rf"|{_TASK_RUNNER}(?:lint|build|compile|check|typecheck|tsc|eslint)\b\S*)(?: |$)"
)
_READ_ONLY = (
    r"(?:ls|cat|bat|head|tail|less|more|nl|wc|e?grep|rg|ag|fd|find|tree|sed|g?awk|jq|yq|sort|uniq|cut|tr"
    r"|column"
    r"|tac|diff|cmp|comm|file|stat|du|df|which|type|whoami|pwd|realpath|readlink|basename|dirname|date|ps"
    r"|pgrep"
    r"|lsof|od|xxd|hexdump|strings|printenv|env$|command -v|uname|sha\d*sum|md5sum|test|read|Get-\w+"
    r"|Select-\w+"
    r"|git(?: -[Cc] \S+| --\S+)* (?:status|diff|diff-tree|log|show|blame|grep|ls-\w+|rev-\w+|cat-file"
    r"|describe"
    r"|merge-base|shortlog|reflog|show-ref|for-each-ref|check-ignore|(?:stash|worktree) (?:list|show)"
    r"|config (?:--get\S*|--list|-l)|remote get-url|(?:branch|tag|remote)(?: -[arv]+| --show-current)*$"
    r"|(?:branch|tag)(?: -[arv]+)* (?:--list|-l|--contains|--merged))"
    r"|gh \w+ (?:view|list|diff|status|checks)|gh api|go (?:doc|list|env|version)|\S+ --(?:version|help))(?: "
    r"|$)"
)
WRITING_OPTIONS = {
    "find": r"-(?:delete|exec(?:dir)?|ok|fprint\w*)",
    "fd": r"-[xX]|--exec.*",
    "gh": r"-[XfF].*|--(?:method|field|raw-field|input).*",
    "sed": r"-[a-zA-Z]{0,3}i.*|--in-place.*",
    "perl": r"-[0-9pnlaw]*i.*",
    "yq": r"-i|--inplace",
    "awk": r"inplace",
    "sort": r"-o.*",
    **dict.fromkeys(("gofmt", "goimports", "gofumpt", "shfmt"), r"-w"),
    **dict.fromkeys(("prettier", "biome"), r"--write|-w"),
    **dict.fromkeys(("eslint", "ruff"), r"--fix|format"),
    "clang-format": r"-i",
}
_SHELL_STATE_PROGRAMS = frozenset(
    (
        "cd",
        "pushd",
        "popd",
        "echo",
        "printf",
        "true",
        "false",
        ":",
        "set",
        "sleep",
        "source",
        ".",
        "exit",
        "wait",
    )
)


def strip_launchers(words: Sequence[ShellWord]) -> list[ShellWord]:
    """Remove prefixes such as `timeout 60` and `uv run`, and the directory of the program."""
    remaining = list(words)
    for _ in range(_MAX_MATCHED_WORDS):
        if not remaining:
            break
        remaining[0] = ShellWord(re.split(r"[/\\]", remaining[0])[-1].removesuffix(".exe"))
        if not (launcher := re.match(_LAUNCHER, _join_words(remaining))):
            break
        remaining = remaining[launcher[0].count(" ") :]
    return remaining


def is_test_program(argv: Sequence[str]) -> bool:
    return _matches_task(_TEST, argv)


def is_check_program(argv: Sequence[str]) -> bool:
    return is_test_program(argv) or _matches_task(_CHECK, argv)


def is_shell_state_program(argv: Sequence[str]) -> bool:
    """Return whether `argv` only prints its arguments, waits or changes the shell's own state."""
    return not argv or argv[0] in _SHELL_STATE_PROGRAMS


def is_read_only_program(argv: Sequence[str]) -> bool:
    if argv[0] == "xargs":
        program_index = next((index for index, word in enumerate(argv) if index and word[:1].isalpha()), 0)
        argv = argv[program_index:]
    return re.match(_READ_ONLY, _join_words(argv)) is not None and not has_writing_option(argv)


def has_writing_option(argv: Sequence[str]) -> bool:
    pattern = WRITING_OPTIONS.get(argv[0]) if argv else None
    return pattern is not None and any(re.fullmatch(pattern, word) for word in argv[1:])


def _matches_task(pattern: str, argv: Sequence[str]) -> bool:
    command_line = _join_words(argv)
    is_package_change = re.match(
        r"(?:npm|pnpm|yarn|bun|mise) (?:i|install|add|remove|ls|view|why)\b", command_line
    )
    is_query = "--version" in argv or "--help" in argv
    return not is_package_change and not is_query and re.match(pattern, command_line) is not None


def _join_words(argv: Sequence[str]) -> str:
    return " ".join(word[:80].replace(" ", "_") for word in argv[:_MAX_MATCHED_WORDS])
