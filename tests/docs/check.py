#!/usr/bin/env python3
"""Checks the manual: each C++ block is part of a source that is compiled, and each link leads somewhere."""
import pathlib
import re
import sys

root = pathlib.Path(sys.argv[1])
pages = [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def squeezed(code: str) -> str:
    return re.sub(r"\s+", "", re.sub(r"//.*", "", code))


def anchors(page: pathlib.Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


sources = [
    squeezed(source.read_text())
    for directory in ("examples", "tests")
    for source in (root / directory).rglob("*.[ch]pp")
]
problems = []
blocks = 0
for page in pages:
    text = page.read_text()
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.M | re.S):
        blocks += 1
        if not any(squeezed(block[1]) in source for source in sources):
            line = text.count("\n", 0, block.start()) + 1
            problems.append(f"{page}:{line}: this code is in no example or test; add it to tests/docs")
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", text, flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            problems.append(f"{page}: the link to {path}#{anchor} leads nowhere")

print("\n".join(problems) or f"{blocks} blocks of code on {len(pages)} pages")
sys.exit(1 if problems or not blocks else 0)
