"""The list of clips that the user wants used despite their faults."""

from pathlib import Path

from lt_tts.text.lines import read_lines

#: The name of the list in a corpus's folder. It has one id on each line.
ACCEPTED_FILE = "accepted.txt"


def read_accepted(corpus_folder: Path) -> set[str]:
    """Return the ids in the folder's `ACCEPTED_FILE`, or an empty set if it has none."""
    path = corpus_folder / ACCEPTED_FILE
    if not path.is_file():
        return set()
    return {line.strip() for line in read_lines(path).lines} - {""}
