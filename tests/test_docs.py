"""Every example in the manual runs, and every link in it leads somewhere."""

import ast
import contextlib
import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pytest

from train import Results
from train.cli import main, parse
from train.config.arms import requested
from train.config.options import OPTIONS
from train.config.request import Config, read_toml

ROOT = Path(__file__).parents[1]
EXAMPLES = runpy.run_path(str(ROOT / "benchmarks" / "examples.py"))
PAGES = EXAMPLES["PAGES"]
RELEASED_PAGES = sorted(ROOT.glob("tests/train/fixtures/released-manual/*.md"))


def blocks(page, language):
    return [text for written_in, text in EXAMPLES["blocks"](page) if written_in == language]


def is_python(text):
    try:
        return any(
            isinstance(node, ast.Call | ast.Import | ast.FunctionDef) for node in ast.walk(ast.parse(text))
        )
    except SyntaxError:
        return False


def links(text):
    return re.findall(r"\]\((?!http)([^)]*)\)", text)


def leads_somewhere(link, page):
    target, _, anchor = link.partition("#")
    path = page.parent / target if target else page
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [page for page in (*PAGES, *RELEASED_PAGES) if blocks(page, "python")],
    ids=lambda page: f"{page.parent.name}/{page.name}",
)
def test_python_examples_run_and_print(page, tmp_path, monkeypatch, capsys):
    """A block that starts with a file's name is saved under it, for the blocks below."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    for code in blocks(page, "python"):
        if not EXAMPLES["is_run_here"](code):
            name = re.match(r"# (\w+\.py)\n", code)
            script = Path(name[1] if name else "example.py")
            script.write_text(code, "utf-8")
            runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_example_escapes_being_run(page):
    """Blocks marked `python` are run above, or by `benchmarks/examples.py`. No other may hold Python."""
    found = EXAMPLES["blocks"](page)
    assert len(re.findall("```|~~~", page.read_text("utf-8"))) == 2 * len(found)
    others = [(language, text) for language, text in found if language != "python"]
    assert [
        text for language, text in others if language not in ("sh", "toml", "text", "") or is_python(text)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_configurations_and_links_are_valid(page, tmp_path):
    text = page.read_text("utf-8")
    for command in re.findall(r"^robot-nav (.*)", text.replace("\\\n", ""), re.MULTILINE):
        assert parse(shlex.split(command, comments=True)).main
    for toml in blocks(page, "toml"):
        (tmp_path / "sweep.toml").write_text(toml, "utf-8")
        assert requested(Config(**read_toml(tmp_path / "sweep.toml")))
    assert [link for link in links(text) if not leads_somewhere(link, page)] == []


def test_the_tutorial_and_the_source_name_only_pages_that_exist():
    tutorial = ROOT / "docs" / "tutorial.ipynb"
    prose = "".join(cell.source for cell in nbformat.read(tutorial, 4).cells if cell.cell_type == "markdown")
    named = links(prose)
    for package in ("robot_nav", "agents", "train", "benchmarks"):
        for path in (ROOT / package).rglob("*"):
            if path.suffix in (".py", ".html", ".toml"):
                named += re.findall(r"docs/([\w-]+\.\w+(?:#[\w-]+)?)", path.read_text("utf-8"))
    assert named
    assert [link for link in named if not leads_somewhere(link, tutorial)] == []


def test_the_readmes_index_has_every_page():
    index = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    assert {ROOT / link for link in links(index)} >= set(PAGES[1:])


def test_help_explains_every_option(capsys):
    """The manual leaves the list of flags to it."""
    with contextlib.suppress(SystemExit):
        main(["train", "--help"])
    printed = capsys.readouterr().out
    assert [name for name in OPTIONS if f"--{name.replace('_', '-')} " not in printed] == []
    assert [name for name, option in OPTIONS.items() if not option.help] == []


def test_the_manuals_network_and_rule_are_short_and_one_command_sweeps_them(tmp_path, monkeypatch):
    page = ROOT / "docs" / "extending.md"
    code = next(block for block in blocks(page, "python") if block.startswith("# mine.py"))
    assert [len(part.splitlines()) < 15 for part in code.split("\n\n\n")[1:]] == [True, True]
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(code, "utf-8")
    command = re.search(
        r"^robot-nav (.*Dueling.*)", page.read_text("utf-8").replace("\\\n", ""), re.MULTILINE
    )[1]
    tiny = "--seeds 1 --episodes 1 --starts 1 --workers 1 --tensorboard false"
    assert main(shlex.split(f"{command} {tiny}")) == 0
    assert len(Results.read("runs/mine").curves()) == 2 * (1 + 3)
