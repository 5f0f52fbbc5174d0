"""The same command as `lt-tts train`."""

import sys

from lt_tts.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
