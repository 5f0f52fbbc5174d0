"""losses.png in the run folder: each figure of training and validation, by step."""

import csv
from collections import defaultdict
from pathlib import Path

from lt_tts import pictures
from lt_tts.files import replacing

_MOST_PANELS = 18


def draw_losses(metrics: Path) -> None:
    panels = defaultdict[str, dict[str, dict[int, float]]](lambda: defaultdict(dict))
    with metrics.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            for column, value in row.items():
                stage, _, name = str(column).partition("/")
                if value and stage in ("train", "val") and not name.endswith("_best"):
                    panels[name][stage][int(row["step"])] = float(value)
    if panels:
        picture = pictures.curves(dict(list(panels.items())[:_MOST_PANELS]))
        with replacing(metrics.with_name("losses.png")) as image:
            image.write(pictures.encode(picture))
