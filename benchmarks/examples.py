"""`python -m benchmarks.examples` runs the manual's Python examples that the tests cannot.

They need d3rlpy, which pins an older Gymnasium than ours, but runs these examples with ours too. So install it first,
and then this project over it, in a virtual environment of their own.
"""

import contextlib
import re
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each fenced block."""
    fenced = re.findall(r"^ *(```|~~~)(\w*)\n(.*?)^ *\1", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(text)) for _, language, text in fenced]


def is_run_here(code: str) -> bool:
    return "import d3rlpy" in code


if __name__ == "__main__":
    for page in PAGES:
        for language, code in blocks(page):
            if language == "python" and is_run_here(code):
                with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
