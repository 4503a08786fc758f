import json
from pathlib import Path

import pytest

from backstory.archive.model.events import ContextChange, Rewind, SkippedRecord, TurnEnd, Usage
from backstory.archive.model.messages import Message
from tests.archive.readers.codex_records import (
    make_call,
    make_custom_call,
    make_event,
    make_item,
    make_meta,
    make_output,
    make_record,
    make_turn,
    read_codex_records,
)
from tests.archive.readers.support import (
    TIME,
    JsonRecord,
    filter_events,
    get_messages,
    get_role_texts,
    get_source,
    get_texts,
    read_events,
    sum_tokens,
    write_log,
)


def test_records_without_envelope_are_read(tmp_path: Path) -> None:
    def make_message(role: str, text: str) -> JsonRecord:
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    path = write_log(
        tmp_path / "rollout.jsonl",
        {"id": "old", "timestamp": TIME, "instructions": None, "git": {"repository_url": "git@h:a/b.git"}},
        {"record_type": "state"},
        make_message("user", "<user_instructions>Be brief</user_instructions>"),
        make_message("user", "<environment_context>\n  <cwd>/w/shop</cwd>\n</environment_context>"),
        make_message("user", "List it"),
        make_call("c", "shell", command=["bash", "-lc", "ls x"])["payload"],
        make_output("c", json.dumps({"output": "no x", "metadata": {"exit_code": 2}}))["payload"],
        make_message("assistant", "Missing"),
    )
    source = get_source("codex", path)
    assert (source.session_id, source.cwd, source.remote) == ("old", "/w/shop", "git@h:a/b.git")
    events = read_events(source)
    assert [(m.role, m.text, m.exit, m.time) for m in filter_events(Message, events)] == [
        ("user", "List it", None, TIME),
        ("command", "ls x", None, TIME),
        ("output", "no x", 2, TIME),
        ("assistant", "Missing", None, TIME),
    ]
    assert filter_events(TurnEnd, events)
    assert not filter_events(SkippedRecord, events)


def test_session_id_comes_from_file_name_without_metadata_line(tmp_path: Path) -> None:
    id = "01a2d751-7730-77c3-ba0f-97ae53267ffd"
    path = write_log(
        tmp_path / f"rollout-{id}.jsonl", b'{"timest', make_record("turn_context", cwd="/w"), *make_turn("Hi")
    )
    source = get_source("codex", path)
    assert (source.session_id, source.cwd, get_texts(read_events(source), "user")) == (id, "/w", ["Hi"])


def test_fork_shares_only_keys_of_copied_history(tmp_path: Path) -> None:
    shared = [make_meta("parent"), *make_turn("First")]
    parent = filter_events(
        Message, read_codex_records(tmp_path, *shared, *make_turn("Left"), *make_turn("Go on"))
    )
    copies = [record | {"timestamp": "2027-02-02T10:00:00.000Z"} for record in shared]
    source = get_source(
        "codex",
        write_log(tmp_path / "f.jsonl", make_meta("fork"), *copies, *make_turn("Right"), *make_turn("Go on")),
    )
    assert (source.session_id, source.parent_id, source.forked) == ("fork", "parent", True)
    own = [
        m.text for m in filter_events(Message, read_events(source)) if m.key not in {m.key for m in parent}
    ]
    assert own == ["Right", "Done", "Go on", "Done"]


def test_fork_without_copied_history_gets_distinct_keys(tmp_path: Path) -> None:
    prompt = make_item("UserMessage", content=[{"type": "text", "text": "Again"}])
    [parent] = filter_events(
        Message, read_codex_records(tmp_path, make_meta("p", history_mode="paginated"), prompt)
    )
    header = make_meta(
        "f", history_mode="paginated", forked_from_id="p", history_base={"end_ordinal_exclusive": 2}
    )
    [fork] = filter_events(Message, read_codex_records(tmp_path, header, prompt))
    assert fork.key != parent.key


def test_sub_agent_skips_copied_parent_history(tmp_path: Path) -> None:
    task = [
        {"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\n"},
        {"type": "encrypted_content", "encrypted_content": "gAAAAABsealed"},
    ]
    records = [
        make_meta(
            "child",
            history_mode="paginated",
            parent_thread_id="p",
            forked_from_id="p",
            subagent_history_start_ordinal=3,
        ),
        make_meta("p"),
        make_item("UserMessage", content=[{"type": "text", "text": "The parent's prompt"}]),
        make_record("response_item", type="agent_message", content=task),
    ]
    source = get_source(
        "codex", write_log(tmp_path / "r.jsonl", *(r | {"ordinal": n} for n, r in enumerate(records)))
    )
    assert (source.session_id, source.parent_id, source.forked) == ("child", "p", False)
    assert get_role_texts(read_events(source)) == [("delegation", "[encrypted task]")]


def test_rollback_rewinds_given_number_of_prompts(tmp_path: Path) -> None:
    def make_rollback(turns: int) -> JsonRecord:
        return make_event("thread_rolled_back", num_turns=turns)

    events = read_codex_records(
        tmp_path,
        make_meta(),
        *make_turn("a"),
        *make_turn("b"),
        *make_turn("c"),
        make_rollback(2),
        *make_turn("d"),
        make_rollback(0),
        make_rollback(9),
    )
    keys = {message.text: message.key for message in filter_events(Message, events)}
    assert filter_events(Rewind, events) == [Rewind(keys["b"]), Rewind(keys["a"])]


def test_ide_context_is_removed_from_prompt(tmp_path: Path) -> None:
    prompt = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nFix it\n"
    assert get_texts(read_codex_records(tmp_path, make_meta(), *make_turn(prompt)), "user") == ["Fix it"]


def test_polled_output_belongs_to_original_command(tmp_path: Path) -> None:
    events = read_codex_records(
        tmp_path,
        make_meta(),
        make_call("start", "exec_command", cmd="make"),
        make_output("start", "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\nbuilding"),
        make_call("poll", "write_stdin", session_id=7),
        make_output(
            "poll", "Wall time: 1 seconds\nProcess exited with code 2\nOutput:\nExit code: 0 is only text"
        ),
        make_item("CommandExecution", id="start", command=["sh", "-c", "make"], exit_code=2),
    )
    assert [(m.role, m.text, m.call, m.exit) for m in filter_events(Message, events)] == [
        ("command", "make", "start", None),
        ("output", "building", "start", None),
        ("output", "Exit code: 0 is only text", "start", 2),
    ]


def test_only_applied_patches_are_edits(tmp_path: Path) -> None:
    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n*** Delete File: c.py\n*** End Patch"
    events = read_codex_records(
        tmp_path,
        make_meta(),
        make_custom_call("1", "apply_patch", patch),
        make_output("1", "apply_patch verification failed"),
        make_call("2", "shell", command=["apply_patch", patch]),
        make_output("2", "Success. Updated the following files:"),
        make_item("FileChange", id="3", changes={"/w/d.py": {"type": "add"}}, status="declined"),
    )
    assert [(m.role, m.outcome, m.files) for m in filter_events(Message, events)] == [
        ("result", "failed", ()),
        ("edit", "", ("a.py", "b.py", "c.py")),
        ("result", "refused", ()),
    ]


def test_script_yields_plan_and_error_without_output(tmp_path: Path) -> None:
    plan = (
        """const plan = [{step: "Read \\"it\\"", status: 'completed'}, {status: "pending", step: `Fix`}];"""
    )
    events = read_codex_records(
        tmp_path,
        make_meta(history_mode="paginated"),
        make_custom_call("1", "exec", plan + "await tools.update_plan({plan})"),
        make_output("1", "Script completed\nOutput:\na file's text"),
        make_custom_call("2", "exec", "boom()"),
        make_output("2", "Script failed\nOutput:\na file's text\nScript error:\nboom is not defined"),
    )
    assert get_role_texts(events) == [
        ("plan", '- [x] Read "it"\n- [ ] Fix'),
        ("result", "boom is not defined"),
    ]


def test_repeated_token_count_is_counted_once(tmp_path: Path) -> None:
    def make_token_count(responses: int) -> JsonRecord:
        last = {"input_tokens": 10, "cached_input_tokens": 4, "output_tokens": 1}
        total = {name: responses * number for name, number in last.items()}
        return make_event("token_count", info={"total_token_usage": total, "last_token_usage": last})

    assert sum_tokens(
        read_codex_records(
            tmp_path, make_meta(), make_token_count(1), make_token_count(1), make_token_count(2)
        )
    ) == (12, 8, 2)


def test_turn_with_error_has_no_turn_end(tmp_path: Path) -> None:
    failed = make_event("task_complete", error={"message": "Usage limit reached"})
    events = read_codex_records(tmp_path, make_meta(), make_event("task_started"), *make_turn("Go"), failed)
    assert get_role_texts(events)[-1] == ("result", "Usage limit reached")
    assert not filter_events(TurnEnd, events)


def test_call_is_emitted_once_for_any_record_order_and_reused_id(tmp_path: Path) -> None:
    request, response = make_call("c", "exec_command", cmd="ls"), make_output("c", "Exit code: 0\nOutput:\na")
    done = make_item("CommandExecution", id="c", command=["ls"], exit_code=0, aggregated_output="a")
    orders = [request, done, response, request, response, request, response, done, done, request, response]
    events = read_codex_records(tmp_path, make_meta(history_mode="paginated"), *orders)
    assert get_role_texts(events) == [("command", "ls"), ("output", "a")] * 4


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ('<external_codex_apps_open_page>{"id":1}</external_codex_apps_open_page>\nFix it', ["Fix it"]),
        ("# Files mentioned by the user:\n\n## a.png\n\n## My request:\nFix it", ["Fix it"]),
        ("<command-name>/clear</command-name>\n<command-args></command-args>", []),
        ("<environment_context> is missing its end tag", ["<environment_context> is missing its end tag"]),
        ("<my_config>1</my_config>", ["<my_config>1</my_config>"]),
        ("# Notes\nSlow.\n## My request:\nFix it", ["# Notes\nSlow.\n## My request:\nFix it"]),
    ],
)
def test_only_host_context_is_removed_from_prompt(tmp_path: Path, prompt: str, expected: list[str]) -> None:
    assert get_texts(read_codex_records(tmp_path, make_meta(), *make_turn(prompt)), "user") == expected


def test_goal_is_user_message_once_unless_model_set_it(tmp_path: Path) -> None:
    def make_goal(objective: str, **fields: str) -> JsonRecord:
        return make_event("thread_goal_updated", goal={"objective": objective}, **fields)

    goals = [make_goal("Port it"), make_goal("Port it", turnId="t"), make_goal("By the model", turnId="t")]
    messages = filter_events(Message, read_codex_records(tmp_path, make_meta(), *goals))
    assert [(message.role, message.subtype, message.text) for message in messages] == [
        ("user", "goal", "Port it")
    ]


def test_approved_plan_is_plan_and_supplies_title(tmp_path: Path) -> None:
    events = read_codex_records(
        tmp_path, make_meta(), *make_turn("PLEASE IMPLEMENT THIS PLAN:\n# Split\n1. Go")
    )
    [plan] = get_messages(events, "plan", "user")
    assert (plan.role, plan.subtype, plan.text) == ("plan", "approved", "# Split\n1. Go")
    assert filter_events(ContextChange, events)[-1].title == "Split"


def test_task_of_agent_created_thread_is_delegation(tmp_path: Path) -> None:
    task = "<codex_delegation><source_thread_id>x</source_thread_id><input>Review</input></codex_delegation>"
    item = make_item("FunctionCallOutput", id="f", output=task)
    events = read_codex_records(tmp_path, make_meta(history_mode="paginated"), item)
    assert get_role_texts(events) == [("delegation", "Review")]


def test_asynchronous_message_does_not_end_turn(tmp_path: Path) -> None:
    item = make_item("AgentMessage", content="Which currency?", phase="final_answer", delivery="async")
    [message] = filter_events(
        Message, read_codex_records(tmp_path, make_meta(history_mode="paginated"), item)
    )
    assert (message.text, message.final) == ("Which currency?", False)


@pytest.mark.parametrize(
    ("source", "expected"),
    [({"subagent": {"other": "guardian"}}, True), ({"subagent": "review"}, False), ("exec", False)],
)
def test_only_approval_reviewer_is_automated(tmp_path: Path, source: object, expected: bool) -> None:
    events = read_codex_records(tmp_path, make_meta(source=source), *make_turn("Assess"))
    assert (ContextChange(automated=True) in events) == expected


def test_fork_does_not_count_inherited_token_count(tmp_path: Path) -> None:
    def make_token_count(last: int, total: int) -> JsonRecord:
        last_usage = {"input_tokens": last, "cached_input_tokens": 20, "cache_write_input_tokens": 30}
        info = {"last_token_usage": last_usage, "total_token_usage": {"input_tokens": total}}
        return make_event("token_count", info=info)

    events = read_codex_records(
        tmp_path,
        make_meta(forked_from_id="p", history_base={"end_ordinal_exclusive": 9}),
        make_record("turn_context", model="gpt-test"),
        make_token_count(4000, 4000),
        *make_turn("More"),
        make_token_count(500, 4500),
    )
    [usage] = filter_events(Usage, events)
    assert (usage.input, usage.cached, usage.cache_write, usage.model, usage.time) == (
        450,
        20,
        30,
        "gpt-test",
        TIME,
    )


def test_bookkeeping_records_are_not_reported(tmp_path: Path) -> None:
    records = [
        make_record("retained_context"),
        make_record("response_item", type="configuration_update"),
        make_event("sub_agent_activity"),
        make_item("Extension", id="e", kind="web.search", query="retries"),
    ]
    events = read_codex_records(tmp_path, make_meta(history_mode="paginated"), *records)
    assert get_role_texts(events) == [("tool", "web.search retries")]
    assert not filter_events(SkippedRecord, events)


def test_sub_agent_without_ordinals_starts_at_its_task_and_is_named_after_it(tmp_path: Path) -> None:
    task = [
        {"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\n"},
        {"encrypted_content": "gAAA"},
    ]
    path = write_log(
        tmp_path / "rollout.jsonl",
        make_meta("child", parent_thread_id="p", forked_from_id="p", agent_path="/root/spec_review"),
        *make_turn("The parent's prompt"),
        make_event("token_count", info={"total_token_usage": {"input_tokens": 900}}),
        make_record("response_item", type="agent_message", recipient="/root/spec_review", content=task),
        make_event("agent_message", message="No findings"),
    )
    source = get_source("codex", path)
    assert (source.parent_id, source.forked) == ("p", False)
    events = read_events(source)
    assert get_role_texts(events) == [("delegation", "[encrypted task]"), ("assistant", "No findings")]
    assert ContextChange(title="spec review") in events
    assert not filter_events(Usage, events)


def test_migrated_sub_agent_starts_at_its_task(tmp_path: Path) -> None:
    task = [{"type": "input_text", "text": "Message Type: NEW_TASK\nPayload:\nReview"}]
    records = [
        make_meta(
            history_mode="paginated",
            parent_thread_id="p",
            agent_path="/root/a",
            subagent_history_start_ordinal=5,
        ),
        make_record("response_item", type="agent_message", recipient="/root", content=task),
        make_item("UserMessage", content="The parent's prompt"),
        make_record("response_item", type="agent_message", recipient="/root/a", content=task),
        make_item("AgentMessage", content="No findings"),
    ]
    events = read_codex_records(
        tmp_path, *(record | {"ordinal": index} for index, record in enumerate(records))
    )
    assert get_role_texts(events) == [("delegation", "Review"), ("assistant", "No findings")]
