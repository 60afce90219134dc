"""Draws the SVG pictures of the docs into this folder. scripts/pictures runs it."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Each picture has a background of its own, so it is legible even on a page of the other theme.
STYLE = """
svg { --paper: #fff; --ink: #1d232b; --soft: #5d6875; --plain: #eef1f4; --blue: #1f6fd0;
  --blue-fill: #dcebfc; --amber: #b56c00; --amber-fill: #fdeccd; }
@media (prefers-color-scheme: dark) { svg { --paper: #15191e; --ink: #e4e8ec; --soft: #9aa5b1;
  --plain: #262d36; --blue: #6aaeff; --blue-fill: #1a3556; --amber: #e8a840;
  --amber-fill: #4a3512; } }
text { font: 14px Helvetica, Arial, sans-serif; fill: var(--ink); }
.title { font-weight: bold; } .note { font-size: 13px; fill: var(--soft); }
.paper { fill: var(--paper); } .plain { fill: var(--plain); stroke: var(--soft); }
.blue { fill: var(--blue-fill); stroke: var(--blue); }
.amber { fill: var(--amber-fill); stroke: var(--amber); }
.dashed { fill: none; stroke: var(--soft); stroke-dasharray: 4 3; }
.line { fill: none; stroke: var(--soft); stroke-width: 1.5; }
.solid { fill: var(--soft); } .reel { fill: var(--blue); }
"""


class Picture:
    def __init__(self, width: int, height: int) -> None:
        self.parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}">',
            f"<style>{STYLE}</style>",
        ]
        self.box(0, 0, width, height, "paper")

    def text(self, x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> None:
        """`y` is the middle of the line."""
        place = f'x="{x:g}" y="{y + 5:g}" text-anchor="{anchor}"'
        self.parts.append(f'<text {place} class="{kind}">{escape(words)}</text>')

    def box(self, x: float, y: float, w: float, h: float, kind: str, label: str = "") -> None:
        place = f'x="{x:g}" y="{y:g}" width="{w:g}" height="{h:g}"'
        self.parts.append(f'<rect {place} rx="4" class="{kind}"/>')
        if label:
            self.text(x + w / 2, y + h / 2, label, anchor="middle")

    def path(self, steps: str, kind: str = "line") -> None:
        self.parts.append(f'<path d="{steps}" class="{kind}"/>')

    def arrow_down(self, x: float, top: float, bottom: float) -> None:
        self.path(f"M{x:g} {top:g}V{bottom - 6:g}")
        self.path(f"M{x:g} {bottom:g}l-4 -7h8z", "solid")

    def save(self, name: str) -> None:
        (HERE / name).write_text("\n".join([*self.parts, "</svg>\n"]), encoding="utf-8")


def draw_model() -> Picture:
    picture = Picture(760, 560)
    left, width, height = 50, 290, 34
    middle = left + width / 2
    layers = [
        (20, "plain", "tea, jam, toast, ...", "A user's events, oldest first"),
        (76, "blue", "item + position + time embeddings", "One vector for each event"),
        (164, "blue", "dynamic convolution", "Mixes each event with the few before it"),
        (220, "plain", "HSTU attention", "Looks at all earlier events"),
        (276, "plain", "feed-forward layer", "Transforms each event on its own"),
        (348, "plain", "LayerNorm", "A state that sums up the history so far"),
        (404, "plain", "cosine with each item's embedding", "A score for every item"),
    ]
    picture.box(20, 130, 720, 198, "dashed")
    picture.text(370, 148, "A block, repeated. Each branch adds to its input.", "title")
    for index, (top, kind, label, note) in enumerate(layers):
        if index > 0:
            picture.arrow_down(middle, layers[index - 1][0] + height, top)
        picture.box(left, top, width, height, kind, label)
        picture.text(370, top + height / 2, note, "note")

    picture.path(f"M{middle:g} 438V458M130 458H630")
    ends = [
        ("plain", "top k items", "Serving: from the last state"),
        ("plain", "next-item loss", "Training: which item comes next?"),
        ("blue", "token-order loss", "Training: which items come soonest?"),
    ]
    for index, (kind, label, note) in enumerate(ends):
        centre = 130 + 250 * index
        picture.arrow_down(centre, 458, 480)
        picture.box(centre - 95, 480, 190, height, kind, label)
        picture.text(centre, 532, note, "note", "middle")
    return picture


@dataclass(frozen=True)
class Crop:
    # A letter for each of the user's events.
    history: str
    first: int
    length: int
    colour: str


def draw_batch() -> Picture:
    picture = Picture(760, 400)
    left, step, side, held_out, capacity = 100, 44, 30, 2, 14
    crops = [
        Crop("ABCDEFGHIJK", 2, 5, "blue"),
        Crop("LMNOPQ", 0, 3, "amber"),
        Crop("RSTUVWX", 0, 4, "blue"),
    ]

    def cell(column: int, y: int, kind: str, label: str = "") -> None:
        picture.box(left + step * column + 2, y, step - 4, side, kind, label)

    def row_name(y: int, name: str) -> None:
        picture.text(left - 12, y + side / 2, name, "note", "end")

    picture.text(20, 24, "Three histories, with a crop of at most five events from each", "title")
    for user, crop in enumerate(crops):
        y = 46 + 38 * user
        row_name(y, f"user {user + 1}")
        for place, item in enumerate(crop.history):
            kind = crop.colour if 0 <= place - crop.first < crop.length else "plain"
            cell(place, y, "dashed" if place >= len(crop.history) - held_out else kind, item)
    picture.text(440, 137, "Dashed events are held out for evaluation.", "note")

    picture.arrow_down(left + step * 3, 164, 196)
    picture.text(20, 214, "One jagged batch: the crops end to end, without padding", "title")
    row_name(236, "inputs")
    row_name(274, "targets")
    row_name(322, "offsets")
    offsets = [0]
    for crop in crops:
        for row in range(crop.length):
            cell(offsets[-1] + row, 236, crop.colour, crop.history[crop.first + row])
            cell(offsets[-1] + row, 274, "plain", crop.history[crop.first + row + 1])
        offsets.append(offsets[-1] + crop.length)
    for row in range(offsets[-1], capacity):
        cell(row, 236, "plain")
    picture.text(left + step * (offsets[-1] + capacity) / 2, 282, "spare rows", "note", "middle")
    for offset in offsets:
        picture.path(f"M{left + step * offset} 230V324")
        picture.text(left + step * offset, 337, str(offset), anchor="middle")
    picture.text(20, 374, "Spare rows give every batch the same shape.", "note")
    return picture


def draw_speed() -> Picture:
    """Charts the tables of training in performance.md, so that their figures stand in one place."""
    page = (HERE.parent / "performance.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`[^|]+) \| (\d+) \| H100 \|.* \| ([\d.]+)× \|$", page, re.M)
    if not rows:
        raise SystemExit("draw.py: performance.md has no table of training times")
    left, longest, top, step = 280, 410, 48, 32
    bottom = top + step * len(rows)
    unit = longest / max(float(speed_up) for *_, speed_up in rows)
    picture = Picture(760, bottom + 36)
    picture.text(20, 24, "How many times as fast as tuned PyTorch Reel trains on an H100", "title")
    for index, (work, dim, speed_up) in enumerate(sorted(rows, key=lambda row: int(row[1]))):
        y, length = top + step * index, round(unit * float(speed_up))
        picture.text(20, y + 11, f"dim {int(dim):,}", "title")
        picture.text(110, y + 11, work.replace("`", ""), "note")
        picture.box(left, y, length, 22, "reel")
        picture.text(left + length + 8, y + 11, f"{speed_up}×")
    picture.path(f"M{left + round(unit)} {top - 6}V{bottom}", "dashed")
    picture.text(left + round(unit), bottom + 14, "PyTorch", "note", "middle")
    return picture


if __name__ == "__main__":
    draw_model().save("model.svg")
    draw_batch().save("batch.svg")
    draw_speed().save("speed.svg")
