import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.index.locate.results import Symbol
from backstory.index.locate.symbols import find_all_symbols, find_symbols

SOURCES = {
    "a.py": (
        "RATE = 1\nclass Cart:\n    @cache\n    async def total(self):\n        local = call()\n",
        "variable RATE, class Cart, function total",
    ),
    "a.js": (
        "class Cart { total() {} }\nexport const round = x => x, RATE = 1\nfunction* lines() {}\n"
        "exports.pay = function () { const local = call() }\n",
        "class Cart, function total, function round, variable RATE, function lines, function pay",
    ),
    "a.ts": (
        "interface Line {}\ntype Cents = number\nenum Tax {}\nabstract class Cart { pay = <T>(x: T) => x }\n",
        "type Line, type Cents, type Tax, class Cart, function pay",
    ),
    "a.tsx": (
        "const Badge = (p: Props) => <b>{p.n}</b>\nexport default function Page() { return <Badge /> }\n",
        "function Badge, function Page",
    ),
    "a.go": (
        "package p\nconst Rate = 1\ntype Cart struct{}\n"
        "func (c *Cart) Total() {}\nfunc New() { var local int }\n",
        "variable Rate, type Cart, function Total, function New",
    ),
    "a.rs": (
        "struct Cart;\ntrait Pay { fn pay(&self); }\n"
        "impl Cart { fn total() {} }\nmacro_rules! cents { () => {} }\n",
        "type Cart, type Pay, function pay, function total, macro cents",
    ),
    "A.java": (
        "class Cart { int total() { return call(); } record Line(int n) {} }\ninterface Pay {}\n",
        "class Cart, function total, class Line, type Pay",
    ),
    "a.c": (
        "#define RATE 1\nint announced(void);\n"
        "struct cart { int n; };\nstatic char **names(void) { call(); }\n",
        "macro RATE, type cart, function names",
    ),
    "a.CPP": (
        "namespace shop {\ntemplate <class T> class Cart { int size() { return 0; } };\n"
        "int& Till::open() {}\n}\n",
        "class Cart, function size, function Till::open",
    ),
    "a.txt": ("def total(): pass\n", ""),
}


@pytest.mark.parametrize("path", SOURCES)
def test_find_symbols_returns_only_definitions(path):
    source, expected = SOURCES[path]
    assert (
        ", ".join(f"{symbol.kind} {symbol.name}" for symbol in find_symbols(path, source.encode()))
        == expected
    )


def test_find_symbols_handles_bom_crlf_and_non_ascii():
    source = "\ufeffdef first(): pass\r\n# 合计\r\ndef größe(): pass\r\n".encode()
    assert find_symbols("a.py", source) == [Symbol("first", "function", 1), Symbol("größe", "function", 3)]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "line"), [("a.py", b"((((\n"), ("a.js", b"/* a\n"), ("a.ts", b"a<b,\n")])
def test_find_symbols_times_out_on_pathological_source(path, line):
    repeats = 10_000 if path == "a.ts" else 100_000  # were this one parsed, memory would run out first
    assert find_symbols(path, line * repeats + b"\nclass Late {}") == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
@pytest.mark.parametrize("path", ["A.java", "a.ts"])
def test_find_symbols_recovers_after_memory_limit(path):
    source = b"/*" + b">" * 30_000 + b"*/" + (b"a<" if path == "A.java" else b"a<b,\n") * 30_000
    symbols = find_all_symbols({path: source, f"next/{path}": b"class Next {}"})
    assert symbols == {path: [], f"next/{path}": [Symbol("Next", "class", 1)]}


@given(st.sampled_from(list(SOURCES)), st.integers(0, 120), st.binary(max_size=20))
def test_symbol_lines_exist_in_malformed_source(path, at, junk):
    source = SOURCES[path][0].encode()
    source = source[:at] + junk + source[at:]
    for symbol in find_symbols(path, source):
        assert 1 <= symbol.line <= source.count(b"\n") + 1
