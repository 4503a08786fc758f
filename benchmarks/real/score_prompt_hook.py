"""Score the prompt hook: does it supply the answer to a question, and stay silent when history has nothing?

    score_prompt_hook.py DATA_DIRECTORY QUESTIONS NEGATIVES

QUESTIONS is as for score_recall.py. Each line of NEGATIVES is a JSON object with a `prompt`.
"""

import argparse
import json
import subprocess
import sys
import uuid
from pathlib import Path
from statistics import mean

from dataset import use_home
from score_recall import contains_answer


def run_prompt_hook(prompt: str, repo: Path) -> str:
    """Return the context that the hook adds to the first prompt of a new Claude Code session."""
    event = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": str(uuid.uuid4()),
        "cwd": str(repo),
        "prompt": prompt,
    }
    command = [sys.executable, "-m", "backstory", "hook", "claude", "prompt"]
    output = subprocess.run(
        command, cwd=repo, input=json.dumps(event), capture_output=True, text=True
    ).stdout.strip()
    return (
        json.loads(output).get("hookSpecificOutput", {}).get("additionalContext", "")
        if output.startswith("{")
        else output
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("negatives", type=Path)
    options = parser.parse_args()
    use_home(options.data_directory.resolve() / "home")
    subprocess.run([sys.executable, "-m", "backstory", "sync"], check=True, stdout=subprocess.DEVNULL)
    repo = options.data_directory.resolve() / "repo"
    questions = [json.loads(line) for line in options.questions.read_text(encoding="utf-8").splitlines()]
    negatives = [json.loads(line) for line in options.negatives.read_text(encoding="utf-8").splitlines()]
    contexts = [run_prompt_hook(question["question"], repo) for question in questions]
    scores = {
        "answer": round(mean(map(contains_answer, contexts, questions, strict=True)), 3),
        "false_positive": round(mean(bool(run_prompt_hook(row["prompt"], repo)) for row in negatives), 3),
        "max_tokens": max(len(context.encode()) // 3 for context in contexts),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
