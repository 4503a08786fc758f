"""Dispatch a host's hook request to its handler. No error reaches the host."""

from collections.abc import Callable

from backstory.app.hooks.error_log import log_failure
from backstory.app.hooks.protocol import HookReply, HookRequest, encode_reply, parse_request
from backstory.app.record_backup import protect_private_records

_BACKUP_TIMEOUT_SECONDS = 0.3


def handle_hook(
    host: str,
    event: str,
    read_input: Callable[[], bytes],
    directory: str = "",
    on_draft: Callable[[str], None] = lambda _: None,
) -> str:
    """Return the text to print. On any error, log it and return an empty string.

    `on_draft` gets each partial result, for the caller to print if it stops waiting.
    """
    try:
        request = parse_request(host, event, read_input(), directory)
        protect_private_records(request.cwd, _BACKUP_TIMEOUT_SECONDS)
        reply = _dispatch_request(request, lambda draft: on_draft(encode_reply(request, draft)))
        return encode_reply(request, reply)
    except BaseException as error:  # a panic in a native library is not an `Exception`
        log_failure(f"{host} {event}", error)
        return ""


def _dispatch_request(request: HookRequest, on_draft: Callable[[HookReply], None]) -> HookReply:
    if request.event.endswith("-edit"):
        from backstory.app.hooks.edit_hook import handle_edit

        return handle_edit(request)
    if request.event == "prompt":
        from backstory.app.hooks.prompt_hook import handle_prompt

        return handle_prompt(request)
    from backstory.app.hooks.session_hooks import handle_checkpoint, handle_start

    return handle_start(request, on_draft) if request.event == "start" else handle_checkpoint(request)
