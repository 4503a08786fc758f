"""Convert an exception to the content of an error page."""

import traceback
from contextlib import suppress

from backstory.archive.search.views import NotFoundError
from backstory.core.errors import BackstoryError, NotInitialisedError
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters
from backstory.web.request_context import RequestContext

# An uninitialised component is an empty view, not an error.
_STATUSES: dict[type[BackstoryError], int] = {NotFoundError: 404, NotInitialisedError: 200}


def describe_error(error: Exception) -> tuple[int, str, str]:
    """Return the HTTP status, the cause and the fix."""
    if isinstance(error, BackstoryError):
        status, cause, fix = _STATUSES.get(type(error), 400), error.cause, error.fix
    elif isinstance(error, OSError):
        status, cause, fix = 500, str(error), "`backstory doctor` checks the files."
    else:
        status, cause, fix = 500, "Internal error.", "".join(traceback.format_exception(error))
    return status, redact(strip_control_characters(cause)), redact(strip_control_characters(fix))


def render_error_page(context: RequestContext, error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the page. It keeps the view's form, so that the input can be corrected."""
    status, cause, fix = describe_error(error)
    with suppress(BackstoryError, OSError):  # the form's choices may fail to load for the same reason
        return status, context.render("error", cause=cause, fix=fix, with_form=status == 400)
    return status, context.render("error", cause=cause, fix=fix, with_form=False)
