"""Tiny annotated videos whose pictures and sentences go together."""

import json

from PIL import Image

COLOURS = {"chop the tomato": (220, 30, 30), "wash the spinach": (30, 180, 60), "boil the water": (40, 60, 220)}


def write_stills(folder, videos=24):
    """Every video has the three steps, starting at another one. Returns the table."""
    folder.mkdir(parents=True, exist_ok=True)
    sentences, rows = list(COLOURS), []
    for sentence, colour in COLOURS.items():
        Image.new("RGB", (32, 24), colour).save(folder / f"{sentence}.png")
    for video in range(videos):
        for step in range(3):
            sentence = sentences[(video + step) % 3]
            split = "train" if video < videos - 6 else "val" if video < videos - 3 else "test"
            rows.append(
                {"video": f"v{video}", "start": step, "end": step + 1, "sentence": sentence, "split": split}
                | {"dish": f"dish {video % 4}", "image": f"{sentence}.png"}
            )
    (folder / "steps.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "steps.jsonl"
