"""What a test, build or lint invocation runs, independent of how it is spelled."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backstory.archive.analysis.programs import is_test_program
from backstory.archive.analysis.results import FailedTest

_ANY_ECOSYSTEM = "any"  # a task runner, which may run tests in every language of the repository
_ECOSYSTEMS = {
    **dict.fromkeys(("make", "just", "mise", "task"), _ANY_ECOSYSTEM),
    **dict.fromkeys(("pytest", "py.test", "unittest", "tox", "nox"), "python"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "turbo", "jest", "vitest", "mocha"), "javascript"),
    **dict.fromkeys(("mvn", "mvnw", "gradle", "gradlew"), "java"),
    "gotestsum": "go",
}
# Programs without a subcommand, whose positional arguments are all paths.
_PATH_PROGRAMS = ("pytest", "py.test", "jest", "vitest", "mocha", "rspec", "mypy", "eslint")
# Options that do not change which checks run.
_NEUTRAL_OPTION = (
    r"--|-[qvxs]+|--?(?:quiet|verbose|silent|no-header|nocapture|race|failfast|no-fail-fast|cover|workspace"
    r"|all|all-targets|locked|offline|noEmit|tb|color|maxfail|count|timeout|reporter|test-threads|parallel)"
)
_NEUTRAL_OPTIONS_WITH_VALUE = ("-count", "-timeout", "--timeout", "--tb", "--reporter", "--maxfail")
_NAME_FILTER_OPTION = r"-run|-k|-t|-g|--grep|--tests|-Dtest|--test-?[nN]ame-?[pP]attern"
_TARGET_OPTION = r"--package|--filter|--test|--bin|--manifest-path"
_FULL_SUITE_TASK = r"tests?[:_-](?:ci|all)"


class CheckScope(NamedTuple):
    ecosystem: str
    task: str  # the subcommand or script, such as "test" or "build"
    directory: str
    options: frozenset[str]
    targets: tuple[str, ...]  # paths and packages; empty for all
    name_filters: tuple[str, ...]
    is_test: bool

    def covers(self, other: CheckScope) -> bool:
        """Return whether this runs everything that `other` does."""
        if not self._shares_directory(other):
            return False
        if self.ecosystem == _ANY_ECOSYSTEM and self._runs_suite_of(other):
            return True
        if self.ecosystem != other.ecosystem:
            return False
        # These toolchains compile the code before they test it.
        compiles_too = self.is_test and self.ecosystem in ("go", "cargo") and other.task in ("build", "check")
        return (
            (self.task == other.task or compiles_too)
            and self.options == other.options
            and self.name_filters in ((), other.name_filters)
            and (not self.targets or (bool(other.targets) and all(map(self._has_target, other.targets))))
        )

    def includes_test(self, test: FailedTest, origin: CheckScope) -> bool:
        """Return whether this runs `test`, which failed under `origin`."""
        ecosystems = {self.ecosystem, origin.ecosystem} - {_ANY_ECOSYSTEM}
        if not self.is_test or len(ecosystems) > 1 or not self._shares_directory(origin):
            return False
        if self.name_filters:
            return self.name_filters == origin.name_filters or self.selects_name(test.name)
        has_test = self._has_target(test.name) or self._has_target(test.suite)
        return self.covers(origin) or (has_test and self.options <= origin.options)

    def _runs_suite_of(self, other: CheckScope) -> bool:
        """Return whether this is a task runner's test task that includes the tests of `other`."""
        if not (self.is_test and other.is_test) or self.options or self.targets or self.name_filters:
            return False
        if re.fullmatch(_FULL_SUITE_TASK, self.task):
            return True
        # `make test-integration` runs what `go test -tags=integration` does.
        task_variant = re.sub(r"^tests?[:_-]?", "", self.task)
        other_variants = [option.partition("=")[2] for option in other.options] or [""]
        return other.task == "test" and other_variants == [task_variant]

    def selects_name(self, test_name: str) -> bool:
        """Return whether the name filters, if any, select `test_name`. They are not run as patterns."""
        words = [
            word.lower()
            for name_filter in self.name_filters
            for word in re.split(r"\||,| or |\.\*|[*^$()]", name_filter)
            if word
        ]
        return not self.name_filters or any(word in test_name.lower() for word in words)

    def _shares_directory(self, other: CheckScope) -> bool:
        directories = {self.directory, other.directory} - {""}
        return len(directories) < 2

    def _has_target(self, path: str) -> bool:
        return any(re.search(rf"(?:^|/){re.escape(target)}(?:$|[/\[ ]|::)", path) for target in self.targets)


def parse_check_scope(argv: Sequence[str], directory: str) -> CheckScope:
    program, *arguments = argv[1:] if argv[1:2] and argv[1] in _PATH_PROGRAMS else argv  # as in `yarn jest`
    task_words: list[str] = []
    options, targets, name_filters = set(), [], []
    while arguments:
        argument = arguments.pop(0)
        if not argument.startswith("-"):
            if argument == "run" and not task_words:
                continue
            if program in _PATH_PROGRAMS or re.search(r"[/.]", argument):
                targets.append(argument)
            elif task_words and program == "cargo":
                name_filters.append(argument)
            else:
                task_words.append(argument)
            continue
        name, _, value = argument.partition("=")
        is_neutral = re.fullmatch(_NEUTRAL_OPTION, name) or (program, name) == ("vitest", "--run")
        takes_value = not is_neutral or name in _NEUTRAL_OPTIONS_WITH_VALUE
        if takes_value and not value and arguments and not arguments[0].startswith("-"):
            value = arguments.pop(0)
        if re.fullmatch(_NAME_FILTER_OPTION, name):
            name_filters.append(value)
        elif re.fullmatch(_TARGET_OPTION, name) or (program, name) in (("cargo", "-p"), ("cargo", "--lib")):
            targets.append(value or name)
        elif not is_neutral:
            options.add(f"{name}={value}")
    is_test = is_test_program(argv)
    targets = [target.removesuffix("...").removeprefix("./").rstrip("/") for target in targets]
    return CheckScope(
        ecosystem=_ECOSYSTEMS.get(program, program),
        task=" ".join(task_words) or ("test" if is_test else ""),
        directory=directory,
        options=frozenset(options),
        targets=() if {"", "."} & set(targets) else tuple(targets),
        name_filters=tuple(name_filters),
        is_test=is_test,
    )
