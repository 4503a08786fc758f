"""Find requests, decisions, open tasks and outcomes in a conversation, by structure and fixed phrases."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from backstory.archive.model.messages import Message
from backstory.archive.operations.intents.decisions import get_plan_title, has_content, iter_decisions
from backstory.archive.operations.intents.prose import iter_prose_lines, split_sentences

IntentKind = Literal["intent", "decision", "task", "outcome"]

_LABELS: dict[str, IntentKind] = {
    "intent": "intent",
    "goal": "intent",
    "decision": "decision",
    "decided": "decision",
    "todo": "task",
    "fixme": "task",
    "next step": "task",
    "follow-up": "task",
    "outcome": "outcome",
    "validation": "outcome",
}
_LABEL_PATTERN = re.compile(
    rf"(?i)[\s>*_#-]*(?:\[({'|'.join(_LABELS)})\]|({'|'.join(_LABELS)})[*_]*:)[\s*_:]*(\S.*)"
)
_CHECKBOX_PATTERN = re.compile(r"\s*(?:[-*+]|\d+\.) \[([ xX])\] +(\S.*)")
_CHOICE_PATTERN = re.compile(
    r"(?i)\b(?:(?:we|i)(?:'ve| have)? (?:decided|chose|agreed|settled on|opted|went with)\b(?! not? yet)"
    r"|(?:we'll|we will|i'll|i will|let's|i'm|we're) (?:go|going|stick|sticking) with|from now on)\b"
)
_PREFERENCE_PATTERN = re.compile(
    r"(?i)^(?:(?:we'll|we will|let's) )?(?:use|keep|store)\b.*\b(?:instead of|rather than)\b"
)
# Every match of the two patterns above contains one of these. Most messages have none, and skip the patterns.
_DECISION_KEYWORDS = (
    *("decided", "chose", "agreed", "settled on", "opted", "went with", "go with", "going with"),
    *("stick with", "sticking with", "from now on", "instead of", "rather than"),
)
_RESULT_PATTERN = re.compile(
    r"(?i)\b(?:(?:tests?|checks?|suite|build)\b[^.]{0,30}\b(?:pass(?:e[sd]|ing)?|green|fail(?:s|ed|ing)?)"
    r"|\d+ (?:passed|failed)|^(?:i(?:'ve| have)? )?(?:fixed|implemented|added|removed|merged|deployed))\b"
)
_ACKNOWLEDGEMENT_PATTERN = re.compile(
    r"(?i)(?:(?:y(?:es|ep|eah)?|no?|ok(?:ay)?|sure|thanks?|you|please|continue|go|on|ahead|do|it|proceed|great"
    r"|good|perfect|lgtm|hi|hello|try|again)\b\W*+)++"
)
_MAX_EVIDENCE_FILES = 10
_PROSE_ROLES = ("user", "assistant", "plan")


class IntentMatch(Struct):
    kind: IntentKind
    text: str
    message_index: int
    confidence: int  # 5: explicit label; 4: position in the conversation; 3: wording
    open: bool = False
    context: str = ""  # the request that it answers
    evidence: list[str] = []


def find_intents(messages: Sequence[Message], *, finished: bool, kind: str = "") -> list[IntentMatch]:
    """`finished` is true if the agent completed its last turn. With `kind`, return only those matches."""
    matches = _find_open_items(messages)
    turn_starts = [index for index, message in enumerate(messages) if index == 0 or _is_request(message)]
    answer_indexes = _find_answer_indexes(messages, finished)
    last_answer = max(answer_indexes, default=-1)
    request = ""
    for start, stop in zip(turn_starts, [*turn_starts[1:], len(messages)][: len(turn_starts)], strict=True):
        turn_matches = [
            match
            for index in range(start, stop)
            if messages[index].role in _PROSE_ROLES
            for match in _match_message(messages[index], index)
        ]
        prompt = messages[start].text.strip() if _is_request(messages[start]) else ""
        if start == 0 and messages[0].subtype == "approved":  # the session was started to implement this plan
            request = get_plan_title(messages[0].text)
        if (
            prompt
            and not _ACKNOWLEDGEMENT_PATTERN.fullmatch(prompt)
            and not re.fullmatch(r"/[\w:-]+", prompt)
        ):
            request = prompt
            if not any(match.message_index == start and match.kind != "task" for match in turn_matches):
                turn_matches.insert(0, IntentMatch("intent", prompt, start, 4))
        if kind in ("", "outcome") and not any(match.kind == "outcome" for match in turn_matches):
            for message_index in [index for index in range(start, stop) if index in answer_indexes][-1:]:
                turn_matches += _match_outcome(messages[start:stop], messages[message_index], message_index)
        for match in turn_matches:
            if match.kind == "decision":
                match.evidence = _list_edited_files(messages[match.message_index : stop])[
                    :_MAX_EVIDENCE_FILES
                ]
            match.open = match.kind == "task" or (match.kind == "intent" and start > last_answer)
            match.context = "" if match.kind == "intent" else request
        matches += turn_matches
    matches = [match for match in matches if kind in ("", match.kind)]
    return sorted(matches, key=lambda match: match.message_index)


def _find_answer_indexes(messages: Sequence[Message], finished: bool) -> set[int]:
    """Return the indexes of turn-ending messages: those marked final or followed by a prompt."""
    precedes_request = [*map(_is_request, messages[1:]), finished]
    return {
        index
        for index, message in enumerate(messages)
        if message.role == "assistant" and (message.final or precedes_request[index])
    }


def _match_message(message: Message, message_index: int) -> Iterator[IntentMatch]:
    if decisions := [IntentMatch("decision", text, message_index, 4) for text in iter_decisions(message)]:
        yield from decisions
        return
    may_have_decision = any(map(message.text.casefold().__contains__, _DECISION_KEYWORDS))
    for line in iter_prose_lines(message.text) if message.role in ("user", "assistant") else ():
        if label_match := _LABEL_PATTERN.match(line):
            kind = _LABELS[(label_match[1] or label_match[2]).lower()]
            if message.role == "user" and kind == "task":  # a user's TODO is a request
                kind = "intent"
            if (message.role == "user" or kind != "intent") and re.search(r"\w", label_match[3]):
                yield IntentMatch(kind, label_match[3], message_index, 5)
            continue
        for sentence in split_sentences(line) if may_have_decision else ():
            is_choice = _CHOICE_PATTERN.search(sentence) or (
                message.role == "user" and _PREFERENCE_PATTERN.match(sentence)
            )
            is_statement = not sentence.endswith("?") and not re.match(r"(?i)(?:if|once|when)\b", sentence)
            if is_choice and is_statement and has_content(sentence):
                yield IntentMatch("decision", sentence, message_index, 3)


def _find_open_items(messages: Sequence[Message]) -> list[IntentMatch]:
    """Return the checkboxes that were never checked. Each plan replaces the previous plan."""
    plan_items: dict[str, IntentMatch] = {}
    message_items: dict[str, IntentMatch] = {}
    for message_index, message in enumerate(messages):
        if message.role == "plan" and message.subtype:  # a document, whose boxes are never ticked
            continue
        if message.role == "plan":
            plan_items = {}
        if message.role in _PROSE_ROLES and "] " in message.text:
            for checkbox in filter(None, map(_CHECKBOX_PATTERN.match, iter_prose_lines(message.text))):
                name = checkbox[2].casefold().rstrip(". ")
                plan_items.pop(name, None)
                message_items.pop(name, None)
                if checkbox[1] == " ":
                    (plan_items if message.role == "plan" else message_items)[name] = IntentMatch(
                        "task", checkbox[2], message_index, 5, True
                    )
    return [*plan_items.values(), *message_items.values()]


def _match_outcome(turn: Sequence[Message], answer: Message, message_index: int) -> Iterator[IntentMatch]:
    """Yield the outcome of a turn that edited files or reports a result."""
    lines = [
        line for line in iter_prose_lines(answer.text) if line[0] != "#" and not _LABEL_PATTERN.match(line)
    ]
    sentences = [sentence for line in lines[:40] for sentence in split_sentences(line)]
    results = [sentence for sentence in sentences if _RESULT_PATTERN.search(sentence)]
    files = _list_edited_files(turn)
    if sentences and (files or results):
        opening = sentences[: 2 if sentences[0].count(" ") < 2 else 1] if files else []  # skip a bare "Done."
        text = " ".join(dict.fromkeys(opening + results[:1]))
        yield IntentMatch(
            "outcome", text, message_index, 4 if files else 3, evidence=files[:_MAX_EVIDENCE_FILES]
        )


def _list_edited_files(messages: Sequence[Message]) -> list[str]:
    return list(
        dict.fromkeys(name for message in messages if message.role == "edit" for name in message.files)
    )


def _is_request(message: Message) -> bool:
    """Answers, refusals and approval notes are also the user's, but arrive in the middle of a turn."""
    return message.role == "user" and message.subtype in ("", "goal", "command")
