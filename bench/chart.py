"""The rows that have a target against a peer, as bars on a logarithmic scale."""
import math
from html import escape
from typing import Any, Sequence

PEERS = ("PostgreSQL", "DuckDB", "SQLite", "xlsx2csv")
LABELS_WIDTH, PLOT_WIDTH, MARGIN, ROW_HEIGHT, TOP = 480, 420, 70, 24, 50
LEAST, MOST = 0.25, 32
MET, MISSED, INK, RULE = "#2166ac", "#c2570c", "#222222", "#dddddd"


def place(ratio: float) -> float:
    return LABELS_WIDTH + PLOT_WIDTH * math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def bar(row: dict[str, Any], top: int) -> list[str]:
    ratio, target = row["ratio"], row["target"]
    left, right = sorted([place(1), place(ratio)])
    return [text(LABELS_WIDTH - 10, top + 14, f"{row['work']}, beside {row['against']}", "end"),
            f'<rect x="{left:.0f}" y="{top + 3}" width="{right - left:.0f}" height="14" '
            f'fill="{MET if ratio >= target else MISSED}"/>',
            upright(place(target), top, top + 20, INK, 2),
            text(max(right, place(target)) + 6, top + 14,
                 f"{ratio:.2f}×" + ("" if ratio >= target else " missed"))]


def chart(rows: Sequence[dict[str, Any]]) -> str:
    """SVG, of rows as results.json has them."""
    shown = [row for row in rows if row["target"] and row["against"] in PEERS]
    width, bottom = LABELS_WIDTH + PLOT_WIDTH + MARGIN, TOP + ROW_HEIGHT * len(shown)
    parts = [f'<rect width="{width}" height="{bottom + 10}" fill="white"/>',
             text(10, 18, "How many times better suifang is. A black mark is the target.")]
    for power in range(int(math.log2(LEAST)), int(math.log2(MOST)) + 1):
        parts += [upright(place(2 ** power), TOP - 4, bottom, RULE if power else INK),
                  text(place(2 ** power), TOP - 10, f"{2 ** power:g}×", "middle")]
    for number, row in enumerate(shown):
        parts += bar(row, TOP + ROW_HEIGHT * number)
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
            f'font-family="sans-serif" font-size="12" fill="{INK}">\n' + "\n".join(parts) +
            "\n</svg>\n")
