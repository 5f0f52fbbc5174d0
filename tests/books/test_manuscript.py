"""Dividing Markdown and plain text into chapters."""

from lt_tts.books.manuscript import read_manuscript
from lt_tts.text.markdown import markdown_paragraphs

MARKDOWN = """---
title: "A Tale: Retold"
author: [Ada, Abe]
---
# Tale

## The *first* day

It rained.[^rain] See [the map][map].

```python
## Not a heading
```

### Noon

Second day
----------

We left.

[^rain]: For hours.

[map]: https://example.com/map
"""


def titles(text, markdown=False):
    return [chapter.title for chapter in read_manuscript(text, "name", markdown).chapters]


def test_markdown_chapters_read_as_the_whole_does():
    book = read_manuscript(MARKDOWN, "name", markdown=True)
    assert (book.title, book.author) == ("A Tale: Retold", "Ada, Abe")
    assert titles(MARKDOWN, markdown=True)[1:] == ["Tale", "The first day", "Second day"]
    said = [item.text for chapter in book.chapters for item in markdown_paragraphs(chapter.text)]
    assert said == [item.text for item in markdown_paragraphs(MARKDOWN)]


def test_plain_text_is_divided_at_lines_that_name_a_chapter():
    text = (
        "Contents\n\nChapter 1\nChapter 2\n\nCHAPTER I.\nDown We Go\n\nText.\n\n"
        "Chapter two was the best one.\n\nChapter Twenty-One: Home\n\nText."
    )
    assert titles(text) == ["name", "CHAPTER I. Down We Go", "Chapter Twenty-One: Home"]
    assert "\n".join(chapter.text for chapter in read_manuscript(text, "", False).chapters) == text


def test_heading_may_have_a_no_break_space():
    assert titles("#\u00a0A\n\nHi.\n\n#\u00a0B\n\nHo.", markdown=True) == ["A", "B"]


def test_chapter_does_not_start_inside_an_element():
    assert titles('# A\n\n<voice name="x">Hi.\n\n# B\n\nHo.</voice>\n\n# C\n\nHa.') == ["A", "C"]
