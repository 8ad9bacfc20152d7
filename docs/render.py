"""Renders the manual into build/docs/html: python docs/render.py [Sphinx's options]

The pages are written for a git host. They are copied into one folder for Sphinx, with their links
turned into those of the site. Any warning fails the build.
"""

import contextlib
import io
import os
import re
import shutil
import sys
from pathlib import Path

from sphinx.cmd.build import build_main

from labelgraph.cli import main as command_line

ROOT = Path(__file__).resolve().parents[1]
DOCS, EXAMPLES, BUILD = ROOT / "docs", ROOT / "examples", ROOT / "build" / "docs"
SOURCE = BUILD / "source"

# The site's top bar. An entry is a page, or one of the sections below.
TOP = ["start", "guides", "gallery/index", "look-up", "measurements", "mathematics", "development"]
SECTIONS = {
    "guides": (
        "Guides",
        "tables labels text images networks cells trust loop regression command-line clusters "
        "choosing",
    ),
    "look-up": ("Reference", "reference commands files limits format changelog"),
    "measurements": ("Measurements", "accuracy performance papers"),
    "development": ("Development", "architecture contributing"),
}

# Each file that is a page, and its name in the site.
PAGES = {page: page.name for page in [*DOCS.glob("*.md"), DOCS / "reference.rst"]} | {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
}
GALLERY = {EXAMPLES: "gallery/index.rst"} | {
    script: f"gallery/{script.stem}.rst"
    for script in EXAMPLES.glob("*.py")
    if script.stem != "demo"
}

# Code is matched too, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?!\w+:)([^)#\s]+)(#[^)\s]*)?\)")


def write(name: str, text: str) -> None:
    (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / name).write_text(text, encoding="utf-8")


def toctree(pages: list[str], option: str) -> str:
    return "\n".join(["", "```{toctree}", option, "", *pages, "```", ""])


def entry(file: Path) -> str:
    """A file's line on the page of its folder. Only scripts are worth a page."""
    is_script = file.suffix in {".py", ".sbatch"}
    return f"- [`{file.name}`](../{place_in_site(file)})\n" if is_script else f"- `{file.name}`\n"


def place_in_site(path: Path) -> str:
    """Where a link to a file or folder leads. A source file or a folder gets a page of its own."""
    if page := PAGES.get(path) or GALLERY.get(path):
        return page
    name = path.relative_to(ROOT).as_posix()
    if path.suffix in {".png", ".svg"}:
        shutil.copy(path, SOURCE)
        return path.name
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if not file.name.startswith((".", "_")))
        body = "This folder of the repository holds:\n\n" + "".join(map(entry, files))
    else:
        language = "python" if path.suffix in {".py", ".pyi"} else "text"
        body = f"````{language}\n{path.read_text(encoding='utf-8')}\n````\n"
    page = f"repository/{name.replace('/', '-').lstrip('.')}.md"
    write(page, f"---\norphan: true\n---\n# `{name}`\n\n{body}")
    return page


def with_site_links(page: Path) -> str:
    def link(match: re.Match) -> str:
        target, anchor = match.groups("")
        path = (page.parent / target).resolve()
        # A link to nothing is left for Sphinx to report, with its line.
        return f"]({place_in_site(path)}{anchor})" if target and path.exists() else match[0]

    return CODE_OR_LINK.sub(link, page.read_text(encoding="utf-8"))


def help_of(*command: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        command_line.run([*command, "--help"])
    return f"```text\n{text.getvalue()}```\n"


def commands_page() -> str:
    os.environ.update(COLUMNS="80", NO_COLOR="1")
    commands = command_line._COMMANDS  # noqa: SLF001
    return "\n".join(
        [
            "# Commands\n",
            "This is what `--help` prints. [The guide](command-line.md) shows them at work.\n",
            help_of(),
            *(f"## labelgraph {name}\n\n{help_of(name)}" for name in commands),
        ]
    )


def main() -> int:
    shutil.rmtree(BUILD, ignore_errors=True)
    SOURCE.mkdir(parents=True)
    for page, name in PAGES.items():
        write(
            name, with_site_links(page) + (toctree(TOP, ":hidden:") if name == "index.md" else "")
        )
    for name, (title, pages) in SECTIONS.items():
        write(f"{name}.md", f"# {title}\n{toctree(pages.split(), ':maxdepth: 2')}")
    write("commands.md", commands_page())
    folders = ["-c", DOCS, "-d", BUILD / "doctrees", SOURCE, BUILD / "html"]
    return build_main(["--fail-on-warning", "--quiet", *sys.argv[1:], *map(str, folders)])


if __name__ == "__main__":
    sys.exit(main())
