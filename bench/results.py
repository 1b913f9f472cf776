"""What a workload yields, and the table that is made of it."""
import statistics
from dataclasses import asdict, dataclass, field
from typing import Any, Optional

POSTGRES = "PostgreSQL"


@dataclass
class Figure:
    """One side's repeats of one piece of work."""
    samples: list[float]
    method: str = ""
    p99_ms: Optional[float] = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def describe(self) -> str:
        notes = [self.method] if self.method else []
        if self.p99_ms is not None:
            notes.append(f"p99 {rounded(self.p99_ms)} ms")
        if len(self.samples) > 1:
            notes.insert(0, f"{rounded(min(self.samples))}–{rounded(max(self.samples))} "
                            f"in {len(self.samples)} runs")
        return f"**{rounded(self.median)}**" + (f" ({'; '.join(notes)})" if notes else "")


@dataclass
class Row:
    """A unit that ends in "/s" is a rate, of which more is better; of any other, less is.

    The ratio says how many times better we are than the side named `against`, or else than the
    best of the others. A side that is None is not installed.
    """
    work: str
    unit: str
    ours: Figure
    others: dict[str, Optional[Figure]] = field(default_factory=dict)
    target: Optional[float] = None
    against: Optional[str] = None

    def comparison(self) -> Optional[tuple[float, str]]:
        power = 1 if self.unit.endswith("/s") else -1
        return min((((self.ours.median / figure.median) ** power, name)
                    for name, figure in self.others.items()
                    if figure and self.against in (None, name)), default=None)

    def cells(self) -> list[str]:
        comparison = self.comparison()
        verdict = ""
        if self.target:
            met = comparison and ("met" if comparison[0] >= self.target else "**missed**")
            verdict = f"{self.target:.2g}×, {met or 'not judged'}"
        others = (f"{name} {figure.describe() if figure else 'absent'}"
                  for name, figure in self.others.items())
        return [self.work, self.unit, self.ours.describe(), "<br>".join(others),
                f"{comparison[0]:.2f}× {comparison[1]}" if comparison else "", verdict]

    def as_json(self) -> dict[str, Any]:
        ratio, against = self.comparison() or (None, self.against)
        return {**asdict(self), "ratio": ratio, "against": against}


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def markdown_line(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"


HEADINGS = ["Work", "Unit", "suifang", "Beside it", "Times better", "Target"]
TABLE_HEAD = markdown_line(HEADINGS) + "\n|" + "---|" * len(HEADINGS)


def failure_line(workload: str, reason: str) -> str:
    return markdown_line([workload, "", "**failed**", reason, "", ""])
