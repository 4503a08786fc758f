import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.analysis.file_writes import may_write_files
from backstory.archive.analysis.results import FileWrite
from backstory.archive.analysis.shell_command import analyze_command


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo a > 'my notes.txt' 2>/dev/null", ["my notes.txt"]),
        ("cd src && make 2>&1 | tee -a ../build.log >> /var/log/x", ["/var/log/x", "build.log"]),
        ("(cd web; touch a.ts); touch b.ts", ["web/a.ts", "b.ts"]),
        ("sed -i '' -e 's/a/b/' -e 's/c/d/' a.go b.go; sed -n 1p c.go", ["a.go", "b.go"]),
        ("sed -Ei.bak 's/a/b/' a.go && perl -pi -e 's/a/b/' b.go", ["a.go", "b.go"]),
        ("cp -r a.py b.py lib/ && git mv old.py new.py", ["lib/a.py", "lib/b.py", "old.py", "new.py"]),
        ('OUT=dist/app.js; cat a > "$OUT"; rm -f "$UNKNOWN" *.pyc', ["dist/app.js"]),
        ('cd "$(mktemp -d)" && touch a /etc/b', ["/etc/b"]),
        ("uv run ruff format a.py && npx prettier --check b.ts && gofmt -w c.go .", ["a.py", "c.go"]),
        ("bash -lc 'cd api && echo 1 > VERSION'", ["api/VERSION"]),
        (
            "python3 - <<'EOF'\np = 'a.go'\ns = open(p).read()\nopen(p, 'w').write(s)\nopen('b.go')\nEOF",
            ["a.go"],
        ),
        ("""python -c 'Path("a.md").write_text("")'""", ["a.md"]),
        ("grep '>' a.txt; echo 'x > y'; [ a > b ]; ls >&2; f() { rm c; }", []),
        ("cat <<EOF\nrm -rf a > b\nEOF", []),
    ],
)
def test_analyze_command_finds_written_files(command, expected):
    assert list(analyze_command(command).written_files) == expected
    assert may_write_files(command) or not expected


def test_analyze_command_reports_operation_and_here_document_content():
    command = "cat > a.py <<'EOF' && rm b.py\nx = 1 << y\nEOF\ncat <<EOF >> c.md | wc\nmore\nEOF"
    assert analyze_command(command).file_writes == (
        FileWrite("a.py", "create", "x = 1 << y\n"),
        FileWrite("b.py", "delete"),
        FileWrite("c.md", "update", "more\n"),
    )


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd /srv/shop && export CI=1 && go test ./... 2>&1 | tail -5", "go test ./..."),
        ("cat > t.py <<EOF\npass\nEOF\nuv run pytest -q t.py; echo done", "uv run pytest -q t.py"),
        ("git add . && git commit -m \"$(cat <<'EOF'\nFix\nEOF\n)\"", 'git add . && git commit -m "…"'),
        ("cd docs && grep -rn refund . | head", "grep -rn refund ."),
        ("echo 1 > VERSION", "echo 1 > VERSION"),
        ("cd docs", "cd docs"),
    ],
)
def test_analyze_command_selects_relevant_part(command, expected):
    assert analyze_command(command).relevant_part == expected


@pytest.mark.parametrize(
    ("category", "commands"),
    [
        ("read", ["cd a && cat test.log | jq .", "git -C a log -3; git branch -a", "gh run view 1 --log"]),
        ("read", ["find . -name '*.py' | xargs grep pytest", "sed -n 1p a 2>/dev/null", "pytest --version"]),
        (
            "test",
            ["CI=1 timeout 60 .venv/bin/python -m pytest", "cargo +nightly test", "pnpm -r run test:unit"],
        ),
        (
            "test",
            ["npx vitest run", "./gradlew :app:test", "mvn -q verify", "mise run test:ci", "node --test"],
        ),
        (
            "check",
            ["go vet ./...", "npm run lint", "npx tsc --noEmit", "cargo clippy", "javac A.java", "make"],
        ),
        ("other", ["cat a > b", "sed -i s/a/b/ c", "find . -delete", "git branch x", "echo $(rm a)"]),
        ("other", ["git checkout tests", "npm install jest", "gh api x -f a=b", "ls | xargs rm"]),
    ],
)
def test_analyze_command_classifies_command(category, commands):
    expected = (category == "read", category == "test", category in ("test", "check"))
    for command in commands:
        analysis = analyze_command(command)
        assert (analysis.is_read_only, analysis.is_test, analysis.is_check) == expected, command


def test_analyze_command_lists_invocations_without_launchers():
    analysis = analyze_command("cd api && env A=1 poetry run pytest -k 'a or b' 2>&1 tests | tail")
    assert analysis.directory == "api"
    assert analysis.invocations == (("cd", "api"), ("pytest", "-k", "a or b", "tests"), ("tail",))


def test_analyze_command_handles_long_chains_and_deep_nesting():
    assert analyze_command("true && " * 2000 + "touch a").written_files == ("a",)
    assert len(analyze_command("cat|" * 9000).invocations) == 500
    assert analyze_command("touch a; " + "$(" * 3000).written_files == ("a",)


@given(
    st.lists(st.sampled_from([*"'\"()$`|&;<>\n\\ \ud800é", "<<E", "E", "cd", "cat", "rm", "sed -i", "sh -c"]))
)
def test_analyze_command_returns_single_line_for_malformed_script(fragments):
    analysis = analyze_command(" ".join(fragments))
    assert "\n" not in analysis.relevant_part
    assert not (analysis.is_read_only and analysis.written_files)
