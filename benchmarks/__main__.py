"""`python -m benchmarks [PART ...]` prints timings beside their peers and our targets. Run it on an idle machine.

`python -m benchmarks headline` prints only the table of docs/performance.md.
"""

import argparse
import importlib
import math

PARTS = (
    "environment",
    "networks",
    "own_algorithm",
    "actor_critics",
    "offline",
    "tables",
    "instances",
    "growth",
    "commands",
)
COLUMNS = "Work", "Ours", "Beside", "Ratio", "Target", "Met"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - {*PARTS, "headline"}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    columns = COLUMNS[:4] if parts == ["headline"] else COLUMNS
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    for part in parts:
        for row in importlib.import_module(f"benchmarks.{part}").rows():
            ratio = "" if math.isnan(row.ratio) else f"{row.ratio:#.3g}".rstrip(".") + "×"
            met = "" if not row.target else "yes" if row.met else "**no**"
            cells = row.work, row.ours, row.peer, ratio, row.target, met
            print("|", " | ".join(cells[: len(columns)]), "|", flush=True)


main()
