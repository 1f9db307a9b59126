#!/usr/bin/env python3
"""Checks that the workflow module uses no other's detail but invariants and probes. Takes lib/."""

import pathlib
import re
import sys

PRIVATE = re.compile(
    r"perdure/(?!workflow/)\w+/detail/(?!invariant|probe)\S+"
    r"|\bdetail::(?!probe\b|invariant\b|brokenInvariant\b)\w+"
    r"|namespace (?:perdure::)?detail\b"
)

sources = sorted((pathlib.Path(sys.argv[1]) / "perdure/workflow").rglob("*.[ch]pp"))
problems = [] if sources else ["the module has no sources"]
for source in sources:
    for use in PRIVATE.findall(source.read_text()):
        if (source.name, use) != ("namespace.hpp", "namespace perdure::detail"):
            problems.append(f"{source} uses {use}")
sys.exit("\n".join(problems) or None)
