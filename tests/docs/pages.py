"""Parse the pages of the manual into examples, links, anchors and inline code."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]

# Patterns of skipped examples. To skip another, put `<!-- not run: REASON -->` above its block.
SKIP_REASONS = {
    r"^pip install ": "installs the package, as .ci/run does",
    r"^pytest\b": "runs these tests",
    r"^(\w+=\S+ )*python (-m )?benchmarks[./]": "a long benchmark",
    r"^dask |--scheduler|--cluster|\b(scheduler|cluster)=|Client\(|Cluster\(": "needs a cluster",
}
_MARKDOWN = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=6)


@dataclass(frozen=True)
class Example:
    """One shell command, or a whole block of any other language. It runs unless `skip_reason` is set."""

    location: str
    language: str
    text: str
    skip_reason: str | None = None


def parse_examples(markdown, page="page"):
    examples, tokens = [], _MARKDOWN.parse(markdown)
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type not in ("fence", "code_block"):
            continue
        language = token.info.strip() if token.type == "fence" else "text"
        marker = previous and re.fullmatch(r"<!-- not run: (.+) -->\s*", previous.content)
        for text in _split_commands(token.content) if language == "sh" else [token.content]:
            skip_reason = marker[1] if marker else _find_skip_reason(language, text)
            examples.append(Example(f"{page}:{token.map[0] + 1}", language, text, skip_reason))
    return examples


def _find_skip_reason(language, text):
    if language not in ("sh", "python"):
        return None
    return next((reason for pattern, reason in SKIP_REASONS.items() if re.search(pattern, text)), None)


def _split_commands(block):
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in block.replace("\\\n", " ").splitlines())
    return [command.strip() for line in lines for command in line.split("&&") if command.strip()]


def read_examples(page):
    return parse_examples((ROOT / page).read_text("utf-8"), page)


def parse_links(markdown):
    targets = (token.attrGet("href") or token.attrGet("src") for token in _parse_inline_tokens(markdown))
    return [target for target in targets if target]


def parse_inline_code(markdown):
    return [token.content for token in _parse_inline_tokens(markdown) if token.type == "code_inline"]


def _parse_inline_tokens(markdown):
    return [child for token in _MARKDOWN.parse(markdown) for child in token.children or ()]


def parse_anchors(markdown):
    return {token.attrGet("id") for token in _MARKDOWN.parse(markdown) if token.type == "heading_open"}
