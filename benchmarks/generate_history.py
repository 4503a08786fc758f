"""Write a synthetic home directory of Claude Code and Codex logs for benchmarks.

    generate_history.py HOME --mb 1000 --seed 1

Prose and code come from this interpreter's standard library, so word frequencies are
natural. Session sizes are heavy-tailed and tool output holds most of the bytes, as in
real archives. HOME/truth.json lists what was planted: `needles` (a unique word that a
search must find, and where it was said) and `secrets` (fake values that must not be
stored). The logs measure speed; they do not show that a parser is right.
"""

import argparse
import ast
import json
import random
import string
import subprocess
import sysconfig
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Record = dict[str, Any]
REPOS = ["shop", "billing", "search-api", "infra", "mobile", "docs", "etl", "auth"]


@dataclass
class Step:
    commentary: str
    action: str  # read, edit or run
    target: str
    output: str
    failed: bool = False


@dataclass
class Turn:
    prompt: str
    steps: list[Step]
    answer: str


@dataclass
class Session:
    id: str
    cwd: str
    clock: datetime
    turns: list[Turn] = field(default_factory=list)

    def advance_clock(self) -> str:
        self.clock += timedelta(seconds=4)
        return self.clock.strftime("%Y-%m-%dT%H:%M:%S.000Z")


class SessionGenerator:
    """Generates random sessions and records the needles and secrets that it planted."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.needles: list[Record] = []
        self.secrets: list[str] = []
        self.files: list[tuple[str, list[str]]] = []
        self.sentences: list[str] = []
        stdlib = Path(sysconfig.get_path("stdlib"))
        for path in sorted(stdlib.glob("*.py")) + sorted(stdlib.glob("[a-hl-ruwx]*/*.py")):
            source = path.read_text(encoding="utf-8", errors="replace")
            if len(source) < 2000:
                continue
            self.files.append((f"src/{path.relative_to(stdlib)}", source.splitlines()))
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                    doc = " ".join((ast.get_docstring(node) or "").split())
                    self.sentences += [s + "." for s in doc.split(". ") if 30 < len(s) < 240]

    def generate_word(self, size: int, alphabet: str = string.ascii_letters + string.digits) -> str:
        return "".join(self.rng.choices(alphabet, k=size))

    def generate_uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def plant_marker(self, text: str, session: Session, location: str) -> str:
        sample = self.rng.random()
        if sample < 0.004:
            needle = "zq" + self.generate_word(10, string.ascii_lowercase)
            self.needles.append({"word": needle, "session": session.id, "location": location})
            return f"{text} {needle}"
        if sample < 0.006:
            self.secrets.append(self.rng.choice(["ghp_", "npm_"]) + self.generate_word(36))
            return f"{text} {self.secrets[-1]}"
        return text

    def generate_prose(self, max_sentences: int) -> str:
        return " ".join(self.rng.choices(self.sentences, k=self.rng.randint(1, max_sentences)))

    def generate_step(self, session: Session) -> Step:
        name, lines = self.rng.choice(self.files)
        start = self.rng.randrange(len(lines))
        action = self.rng.choices(["read", "edit", "run"], [4, 2, 4])[0]
        size = {"read": 260, "edit": 24, "run": 70}[action]
        output = "\n".join(lines[start : start + self.rng.randint(3, size)])
        commentary = self.generate_prose(2) if self.rng.random() < 0.5 else ""
        if action != "run":
            return Step(commentary, action, f"{session.cwd}/{name}", output)
        command = self.plant_marker(f"pytest -q tests/test_{Path(name).stem}.py -k", session, "command")
        failed = self.rng.random() < 0.15
        if failed:
            output += "\n" + self.plant_marker(f"E   ValueError: {self.generate_prose(1)}", session, "error")
        return Step(commentary, action, command, output, failed)

    def generate_session(self, cwd: str, *, is_short: bool) -> Session:
        start = datetime(2026, 7, 1, tzinfo=UTC) + timedelta(minutes=self.rng.randrange(259200))
        session = Session(self.generate_uuid(), cwd, start)
        for _ in range(1 if is_short else min(600, 2 + int(self.rng.lognormvariate(1.2, 1.3)))):
            prompt = self.plant_marker(self.generate_prose(4), session, "prompt")
            steps = [self.generate_step(session) for _ in range(self.rng.randint(0, 2 if is_short else 16))]
            session.turns.append(
                Turn(prompt, steps, self.plant_marker(self.generate_prose(12), session, "answer"))
            )
        return session


def iter_claude_records(session: Session, generator: SessionGenerator) -> Iterator[Record]:
    parent: str | None = None

    def build_record(role: str, content: Any, **extra: Any) -> Record:
        nonlocal parent
        message: Record = {"role": role, "content": content}
        if role == "assistant":
            usage = {"input_tokens": 9, "cache_read_input_tokens": 41000, "output_tokens": 220}
            message |= {"id": "msg_" + generator.generate_word(24), "type": "message", "usage": usage}
            message["model"] = "claude-sonnet-4-5"
        row = {"parentUuid": parent, "isSidechain": False, "userType": "external"}
        row |= {"cwd": session.cwd, "sessionId": session.id, "version": "2.1.0"}
        parent = generator.generate_uuid()
        row |= {"gitBranch": "main", "type": role, "message": message, "uuid": parent}
        return row | {"timestamp": session.advance_clock()} | extra

    for turn in session.turns:
        yield build_record("user", turn.prompt)
        for step in turn.steps:
            if step.commentary:
                yield build_record("assistant", [{"type": "text", "text": step.commentary}])
            call = "toolu_" + generator.generate_word(24)
            edit = {"file_path": step.target, "old_string": "pass", "new_string": step.output}
            name, arguments, detail = {
                "read": ("Read", {"file_path": step.target}, {"file": {"content": step.output}}),
                "edit": ("Edit", edit, {"filePath": step.target, "newString": step.output}),
                "run": ("Bash", {"command": step.target}, {"stdout": step.output, "stderr": ""}),
            }[step.action]
            use = {"type": "tool_use", "id": call, "name": name, "input": arguments}
            yield build_record("assistant", [use])
            text = "The file has been updated." if step.action == "edit" else step.output
            text = f"Exit code 1\n{text}" if step.failed else text
            result = {"type": "tool_result", "tool_use_id": call, "content": text}
            yield build_record("user", [result | {"is_error": step.failed}], toolUseResult=detail)
        yield build_record("assistant", [{"type": "text", "text": turn.answer}])


def iter_codex_records(session: Session, generator: SessionGenerator) -> Iterator[Record]:
    def build_record(kind: str, **payload: Any) -> Record:
        return {"timestamp": session.advance_clock(), "type": kind, "payload": payload}

    def build_item(kind: str, **payload: Any) -> Record:
        return build_record("response_item", type=kind, **payload)

    def iter_message_records(role: str, text: str) -> Iterator[Record]:
        part, event = ("input", "user") if role == "user" else ("output", "agent")
        yield build_item("message", role=role, content=[{"type": f"{part}_text", "text": text}])
        yield build_record("event_msg", type=f"{event}_message", message=text)

    git = {"branch": "main", "repository_url": f"git@github.com:acme/{Path(session.cwd).name}.git"}
    meta = {"id": session.id, "timestamp": session.advance_clock(), "cwd": session.cwd, "git": git}
    yield build_record("session_meta", **meta, originator="codex_cli_rs", source="cli")
    for turn in session.turns:
        yield build_record("turn_context", cwd=session.cwd, model="gpt-5-codex")
        yield from iter_message_records("user", turn.prompt)
        for step in turn.steps:
            yield build_item(
                "reasoning", summary=[], encrypted_content="gAAAAA" + generator.generate_word(900)
            )
            if step.commentary:
                yield from iter_message_records("assistant", step.commentary)
            call = "call_" + generator.generate_word(24)
            if step.action == "edit":
                added = step.output.replace("\n", "\n+")
                patch = f"*** Begin Patch\n*** Update File: {step.target}\n@@\n+{added}\n*** End Patch"
                yield build_item("custom_tool_call", name="apply_patch", call_id=call, input=patch)
                done = f"Success. Updated the following files:\nM {step.target}\n"
                yield build_item("custom_tool_call_output", call_id=call, output=done)
                continue
            arguments = json.dumps({"cmd": ("cat " if step.action == "read" else "") + step.target})
            yield build_item("function_call", name="exec_command", call_id=call, arguments=arguments)
            head = f"Wall time: 0.2 seconds\nProcess exited with code {int(step.failed)}\nOutput:\n"
            yield build_item("function_call_output", call_id=call, output=head + step.output)
        yield from iter_message_records("assistant", turn.answer)


def create_repo(path: Path) -> str:
    subprocess.run(["git", "init", "-q", "-b", "main", path], check=True)
    remote = f"git@github.com:acme/{path.name}.git"
    subprocess.run(["git", "-C", path, "config", "remote.origin.url", remote], check=True)
    return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a synthetic home directory of agent logs.")
    parser.add_argument("home", type=Path, help="a directory that does not exist yet")
    parser.add_argument("--mb", type=int, default=200, help="megabytes of logs")
    parser.add_argument("--short-sessions", type=int, metavar="N", help="write N one-turn sessions instead")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    home = options.home.resolve()
    home.mkdir(parents=True)
    generator = SessionGenerator(options.seed)
    repos = [create_repo(home / "code" / name) for name in REPOS]
    size = sessions = turns = 0
    while sessions < options.short_sessions if options.short_sessions else size < options.mb * 1_000_000:
        cwd = generator.rng.choices(repos, range(len(repos), 0, -1))[0]
        session = generator.generate_session(cwd, is_short=bool(options.short_sessions))
        if generator.rng.random() < 0.65:
            slug = "".join(c if c.isalnum() else "-" for c in session.cwd)
            path = home / ".claude/projects" / slug / f"{session.id}.jsonl"
            records = iter_claude_records(session, generator)
        else:
            stem = session.clock.strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S")
            path = home / f".codex/sessions/{stem}-{session.id}.jsonl"
            records = iter_codex_records(session, generator)
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(r, ensure_ascii=False, separators=(",", ":")) + "\n" for r in records)
        size += path.write_bytes("".join(lines).encode(errors="replace"))
        sessions += 1
        turns += len(session.turns)
    truth = {"bytes": size, "sessions": sessions, "turns": turns}
    planted = {"needles": generator.needles, "secrets": generator.secrets}
    (home / "truth.json").write_text(json.dumps(truth | planted, indent=1))
    print(truth)


if __name__ == "__main__":
    main()
