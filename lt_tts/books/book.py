"""A book as it is narrated, whatever file it came from."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Chapter:
    """A stretch of a book that a player can skip to.

    Args:
        title: Its name in the list of chapters.
        text: What to say, including its heading.
        first_line: The number of lines before it in its file, if that is a text file.
    """

    title: str
    text: str
    first_line: int = 0


@dataclass(frozen=True)
class Book:
    """The text and the description of a book.

    Args:
        title: The book's title.
        chapters: Its chapters, in reading order.
        author: The names of its authors, if they are known.
        cover: The content of a JPEG or PNG file, if it has a cover.
        markdown: Whether the chapters' texts are Markdown.
        left_out: A phrase for each kind of content that is not read, such as "3 footnotes".
    """

    title: str
    chapters: list[Chapter]
    author: str = ""
    cover: bytes | None = None
    markdown: bool = False
    left_out: list[str] = field(default_factory=list)


def chapter_level(levels: Iterable[int]) -> int:
    """Return the deepest level of heading that starts a chapter, given every heading's level.

    It is the highest level that occurs more than once, because a single top heading is a title.
    """
    counts = Counter(levels)
    repeated = [level for level, count in counts.items() if count > 1]
    return min(repeated or counts, default=0)
