"""Quote the decisions that a user made through the host: approved plans, answers and refusals."""

import re
from collections.abc import Iterator

from backstory.archive.model.messages import Message
from backstory.archive.operations.intents.prose import iter_prose_lines, split_sentences

_MIN_DECISION_WORDS = 4
_MAX_PLAN_DECISIONS = 6
_MAX_ANSWER_CHARS = 400
_MAX_INSTRUCTION_LINES = 6  # a longer note is mostly pasted output
# In order of preference: the sections of a plan that say what was chosen, then those that say why.
_SUMMARY_HEADINGS = ("approach|solution|fix|design", "summary|goal|overview", "context|problem")
_LIST_MARKER = r"^(?:[-*+]|\d+\.|#+(?: \d+\.)?) +"
_DIRECTIVE_PATTERN = re.compile(
    r"(?i)\b(?:do not|don'?t(?! (?:know|think|see|understand))|never|always|instead|rather|prefer|no need"
    r"|should(?:n't)?|must|i want|let'?s(?! (?:back|discuss|look|see|talk|think|check|try|start|run)))\b"
    r"|^(?:(?:no|ok|and|but|just|please|also)\W+)*(?:use|keep|drop|remove|rename|move|call|make|leave|put)\b"
)
# Guesses, and instructions about the session itself, bind no later work.
_NON_BINDING_PATTERN = re.compile(
    r"(?i)\b(?:(?:to|don'?t|not|let'?s|just|and|then|please) (?:commit|push|run|rebase)|(?:plan|edit) mode"
    r"|(?:do|like|want) (?:to do )?next|how (?:\w+ ){1,4}proceed|maybe|i wonder)\b"
)


def iter_decisions(message: Message) -> Iterator[str]:
    """Yield each decision in `message`, in its own words."""
    match message.subtype:
        case "approved":
            yield from _iter_plan_decisions(message.text)
        case "answer":
            yield from _iter_answers(message.text)
        case "refusal" | "approval":
            yield from _iter_instructions(message.text)


def get_plan_title(plan: str) -> str:
    title = next(iter_prose_lines(plan), "").lstrip("# ")
    return re.sub(r"(?i)^(?:implementation )?plan *[:—-] *", "", title)


def _iter_plan_decisions(plan: str) -> Iterator[str]:
    """Yield the plan's title with its approach, then the items of any section on decisions."""
    sections = _split_sections(plan)
    paragraphs = (
        line
        for pattern in _SUMMARY_HEADINGS
        for heading, lines in sections
        if re.fullmatch(rf"(?i)(?:\w+ )?(?:{pattern})", heading)
        for line in lines[:1]
        if line[0] not in "#|"
    )
    summary = " ".join(split_sentences(_strip_markup(next(paragraphs, "")))[:2])
    if text := ": ".join(filter(None, [get_plan_title(plan), summary])):
        yield text
    items = [
        text
        for heading, lines in sections
        if re.search(r"(?i)\bdecisions?\b", heading)
        for line in lines
        if re.match(_LIST_MARKER, line) and has_content(text := _strip_markup(line)) and text[-1] != "?"
    ]
    yield from items[:_MAX_PLAN_DECISIONS]


def _split_sections(plan: str) -> list[tuple[str, list[str]]]:
    """Return each second-level heading with its lines."""
    sections: list[tuple[str, list[str]]] = []
    for line in iter_prose_lines(plan):
        if line.startswith("## "):
            sections.append((_strip_markup(line[3:]), []))
        elif sections:
            sections[-1][1].append(line)
    return sections


def _iter_answers(text: str) -> Iterator[str]:
    """`text` alternates quoted questions with their answers."""
    for quoted_question, answer in re.findall(r"(?m)((?:^> .*\n)+)((?:(?!> ).*\n?)*)", text):
        sentences = split_sentences(" ".join(line[2:] for line in quoted_question.splitlines()))
        question = next(
            (sentence for sentence in reversed(sentences) if sentence.endswith("?")), sentences[-1]
        )
        answer = " ".join(answer.replace("(Recommended)", "").split())
        if (
            0 < len(answer) <= _MAX_ANSWER_CHARS
            and "?" not in answer
            and not _NON_BINDING_PATTERN.search(question)
        ):
            yield f"{answer} (asked: {question})"


def _iter_instructions(text: str) -> Iterator[str]:
    lines = list(iter_prose_lines(text))
    if not lines or len(lines) > _MAX_INSTRUCTION_LINES:
        return
    statements = [part for part in re.split(r"(?<=[.!?]) +", " ".join(lines)) if not part.endswith("?")]
    if any(
        _DIRECTIVE_PATTERN.search(statement)
        and has_content(statement)
        and not _NON_BINDING_PATTERN.search(statement)
        for statement in statements
    ):
        yield " ".join(lines)


def has_content(text: str) -> bool:
    """Return whether `text` says something without the options that it may refer to, unlike "go with A"."""
    refers_to_option = re.search(r"(?i:with|option|approach) (?:(?i:option|approach) )?\(?[A-D1-9]\b", text)
    return len(text.split()) >= _MIN_DECISION_WORDS + 4 * bool(refers_to_option)


def _strip_markup(line: str) -> str:
    return re.sub(_LIST_MARKER, "", line).replace("**", "")
