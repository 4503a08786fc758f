"""File classification. Tests and docs repeat the source's words, but fewer tasks change them."""

import re
from enum import StrEnum
from fnmatch import translate


class FileRole(StrEnum):
    SOURCE = "source"
    OTHER = "other"  # settings, build files and data
    TEST = "test"
    DOCS = "docs"  # with examples and benchmarks
    DERIVED = "derived"  # generated, vendored or binary


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _compile_globs(text: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, text.split())))


_SOURCE_SUFFIXES = _split_words(
    "astro bash c c++ cc cjs clj cljs cpp cs css cts cu cxx dart el elm erl ex exs f90 fs go graphql groovy "
    "h h++ hh hpp hs hxx java jl js jsx kt less lua m mjs ml mm mts nim php pl pm proto ps1 pxd py pyi pyw "
    "pyx r rb rs scala scss sh sol sql svelte swift tf ts tsx v vue zig"
)
_DOCS_SUFFIXES = _split_words("adoc markdown md mdx org pod rst tex texi txt")
_DOCS_NAMES = _split_words("authors changelog changes copying history license news readme")
_DOCS_DIRECTORIES = _split_words(
    "bench benches benchmark benchmarks demo demos doc docs example examples man samples"
)
_TEST_DIRECTORIES = _split_words(
    "__mocks__ __snapshots__ __tests__ e2e spec test testdata testing tests testsuite"
)
_TEST_NAMES = _compile_globs(
    "test_* test-* tests.* *[._-]test.* *[._-]tests.* *[._]spec.* *_unittest.* *Test.* *Tests.*"
)
_DERIVED_DIRECTORIES = _split_words(
    "3rdparty _vendor dist generated third-party third_party thirdparty vendor vendored"
)
_DERIVED_NAMES = _compile_globs("*.lock *-lock.* *.map *.min.* *.po *.pot *.svg go.sum")
_GENERATED_MARKERS = re.compile(
    r"@generated|DO NOT (?:EDIT|MODIFY)|"
    r"(?im:^\W*(?:this file (?:is|was) )?(?:automatically |auto-?)?generated (?:by|from)\b)"
)
_MAX_MEAN_LINE_CHARS = 400


def classify_file(path: str, text: str) -> FileRole:
    *directories, name = path.split("/")
    directories = [directory.lower() for directory in directories]
    suffix = name.rpartition(".")[2].lower()
    is_source = suffix in _SOURCE_SUFFIXES
    if _DERIVED_DIRECTORIES.intersection(directories) or _DERIVED_NAMES.match(name):
        return FileRole.DERIVED
    if (suffix in _DOCS_SUFFIXES or suffix in _DOCS_NAMES) and name != "CMakeLists.txt":
        return FileRole.DOCS
    if _is_generated(text):
        return FileRole.DERIVED
    if _TEST_DIRECTORIES.intersection(directories) or (is_source and _TEST_NAMES.match(name)):
        return FileRole.TEST
    # Below `src`, a directory named `example` or `docs` is an ordinary package.
    if _DOCS_DIRECTORIES.intersection(
        directories[: directories.index("src")] if "src" in directories else directories
    ):
        return FileRole.DOCS
    return FileRole.SOURCE if is_source else FileRole.OTHER


def _is_generated(text: str) -> bool:
    head = text[:1000]
    is_minified = len(text) > _MAX_MEAN_LINE_CHARS * (text.count("\n") + 10)
    return "\0" in head or is_minified or bool(_GENERATED_MARKERS.search(head))
