#!/usr/bin/env python3
"""Checks that each folder of the journal includes only the folders that it may. Takes lib/."""

import pathlib
import re
import sys

# Beside its own headers and journal_access.hpp. A folder does not stand for those within it.
MAY_INCLUDE: dict[str, list[str]] = {
    "detail": [],
    "archive": ["detail"],
    "embedded": ["detail", "archive", "embedded/blocks", "embedded/lmdb", "embedded/log"],
    "embedded/blocks": ["detail", "archive", "embedded/key_value.hpp", "embedded/options.hpp"],
    "embedded/lmdb": ["detail", "embedded/key_value.hpp", "embedded/log_file.hpp"],
    "embedded/log": [
        "detail",
        "embedded/blocks",
        "embedded/key_value.hpp",
        "embedded/log_file.hpp",
    ],
    "postgres": ["detail", "archive"],
    "open": ["detail", "archive", "embedded", "postgres"],
    ".": [],
}

journal = pathlib.Path(sys.argv[1]) / "perdure/journal"
sources = sorted(journal.rglob("*.[ch]pp"))
problems = [] if sources else [f"{journal} has no sources"]
for source in sources:
    name = source.relative_to(journal)
    folder = str(name.parent)
    if folder not in MAY_INCLUDE:
        problems.append(f"{name}: say in MAY_INCLUDE what {folder}/ may include")
        continue
    allowed = {folder, "journal_access.hpp", *MAY_INCLUDE[folder]}
    for header in re.findall(r'#include "perdure/journal/(.+)"', source.read_text()):
        if not allowed & {header, str(pathlib.Path(header).parent)}:
            problems.append(f"{name} may not include {header}")
sys.exit("\n".join(problems) or None)
