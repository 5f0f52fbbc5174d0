"""The sentences that the user reads in the studio."""

import re
from pathlib import Path

from lt_tts.errors import UserError
from lt_tts.files import write_text
from lt_tts.preparing.editing import clean_text
from lt_tts.studio.workspace import Workspace
from lt_tts.text.lines import read_lines, read_prose
from lt_tts.text.markdown import is_markdown_name, markdown_paragraphs
from lt_tts.text.prose import plain_paragraphs, split_sentences

MAX_SCRIPT_BYTES = 500_000

_BUILT_IN_SCRIPT = Path(__file__).with_name("script.txt")
# A slow reader says this many characters in about the time that a clip may last.
_MAX_SENTENCE_LENGTH = 160
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f\u0964]")


def read_script(workspace: Workspace) -> list[str]:
    """Return the user's own sentences, or else the built-in ones."""
    path = workspace.script if workspace.script.exists() else _BUILT_IN_SCRIPT
    return [line for _, line in read_lines(path).nonblank_lines()]


def script_language(workspace: Workspace) -> str | None:
    """Return the language of the script, or None if it has to be detected."""
    return workspace.language if workspace.script.exists() else "en"


def import_script(workspace: Workspace, path: Path) -> None:
    """Split a text or Markdown file into sentences, and make those the script."""
    if path.stat().st_size > MAX_SCRIPT_BYTES:
        raise UserError(f"The text is over the limit of {MAX_SCRIPT_BYTES:,} bytes. Shorten it.")
    text = read_prose(path)
    # In wrapped prose, some line continues a sentence. Otherwise, each line stands by itself.
    is_wrapped = _SENTENCE_END.search(text) and any(line[:1].islower() for line in text.split("\n"))
    split_paragraphs = markdown_paragraphs if is_markdown_name(path) else plain_paragraphs

    sentences: list[str] = []
    for paragraph in split_paragraphs(text, keep_lines=not is_wrapped):
        # A sentence must equal its clip's text, by which it is known to have been read.
        words = clean_text(paragraph.text)
        sentences += split_sentences(words, _MAX_SENTENCE_LENGTH, workspace.language or "en")
    sentences = [sentence for sentence in sentences if any(map(str.isalnum, sentence))]
    if not sentences:
        raise UserError(
            "The text has no words. Type or choose the sentences that you want to read."
        )
    write_text(workspace.script, "".join(f"{line}\n" for line in dict.fromkeys(sentences)))
