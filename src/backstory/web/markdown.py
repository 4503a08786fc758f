"""Render Markdown as HTML without scripts or external resources."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from backstory.web.highlighting import highlight_code

_MAX_MARKDOWN_CHARS = 50_000  # longer text is shown as plain text
_MAX_HIGHLIGHT_CHARS = 4_000
_INLINE_SYNTAX = re.compile(r"[`*\[|]|~~|(?<!\w)_|<https?:")
_BLOCK_SYNTAX = re.compile(r"(?m)^(?:[ \t#>+=~-]|\d+[.)])")
_SAFE_LINK = re.compile(r"https?://", re.IGNORECASE)


def render_markdown(text: str) -> Markup:
    if len(text) > _MAX_MARKDOWN_CHARS or not (_INLINE_SYNTAX.search(text) or _BLOCK_SYNTAX.search(text)):
        return Markup(f'<p class="plain">{escape(text)}</p>')
    return _render_cached(text)


@lru_cache(maxsize=500)
def _render_cached(text: str) -> Markup:
    return Markup(_PARSER.render(text))


def _highlight_code(code: str, language: str, _attributes: str) -> str:
    return str(highlight_code(code, language, _MAX_HIGHLIGHT_CHARS))


def _render_link(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Only HTTP(S) URLs become links. Any other target, such as a file path, is a tooltip."""
    target = str(tokens[index].attrs["href"])
    link_attributes = (
        f' href="{escape(target)}" target="_blank" rel="noreferrer"' if _SAFE_LINK.match(target) else ""
    )
    return f'<a title="{escape(target)}"{link_attributes}>'


def _render_image(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    image = tokens[index]
    return f'<span class="image" title="{escape(image.attrs["src"])}">{escape(image.content)}</span>'


def _render_cell(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """The content security policy forbids the `style` that would align it."""
    alignment = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{escape(alignment)}">'


_PARSER = MarkdownIt(
    "js-default", {"html": False, "maxNesting": 20, "breaks": True, "highlight": _highlight_code}
)
for _name, _rule in {
    "link_open": _render_link,
    "image": _render_image,
    "th_open": _render_cell,
    "td_open": _render_cell,
}.items():
    _PARSER.add_render_rule(_name, _rule)
