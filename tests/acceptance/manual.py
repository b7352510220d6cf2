"""Reading the manual: its pages, their examples and their links.

A block is saved as a file if the line before it ends in that file's `name`:. Each `$ command` of a
console block is then run, and must print what follows it, where ... stands for any text.

As a script, it checks an installed Rondo:

    manual.py links FOLDER      the links of the manual that is installed there
    manual.py guides PREFIX     the guides that build against the Rondo that is installed there
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(root=ROOT):
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def blocks_of(page):
    """Each one's file name, which may be empty, its language and its text."""
    return BLOCK.findall(page.read_text())


def need_of(page):
    """What a page's commands need: an "install", the Python "package", or only the "command".
    It is None for a page that has no commands."""
    blocks = blocks_of(page)
    if all(language != "console" for _, language, _ in blocks):
        return None
    saved = [(language, text) for name, language, text in blocks if name]
    if any(language == "cmake" for language, _ in saved):
        return "install"
    if any(re.search(r"(?m)^(import|from) rondo\b", text) for _, text in saved):
        return "package"
    return "command"


def check_console(block, folder, commands, **environment):
    """`commands` is the folder that has `rondo`."""
    environment["PATH"] = f"{commands}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n|\n)*)", block):
        printed = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"],
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
            timeout=600,
        ).stdout
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"


def follow(page, folder, commands, **environment):
    """Does in an empty folder what the page's reader does."""
    (folder / "config").symlink_to(ROOT / "config")
    for name, language, block in blocks_of(page):
        if name:
            (folder / name).write_text(block)
        if language == "console":
            check_console(block, folder, commands, **environment)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def links_of(page):
    """The path and the anchor of each link that stays on this machine."""
    return re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())


def broken_links(root=ROOT):
    broken = []
    for page in [*pages(root), root / "CHANGELOG.md"]:
        for path, anchor in links_of(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(root)}: {path}#{anchor}".rstrip("#"))
    return broken


def check_installed_links(folder):
    if broken := broken_links(folder):
        sys.exit("\n  ".join([f"These links lead nowhere in {folder}:", *broken]))


def check_installed_guides(prefix):
    guides = [page for page in pages() if need_of(page) == "install"]
    assert guides
    for page in guides:
        with tempfile.TemporaryDirectory() as folder:
            follow(page, Path(folder), prefix / "bin", CMAKE_PREFIX_PATH=str(prefix))


if __name__ == "__main__":
    checks = {"links": check_installed_links, "guides": check_installed_guides}
    checks[sys.argv[1]](Path(sys.argv[2]).resolve())
