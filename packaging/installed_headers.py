#!/usr/bin/env python3
"""usage: installed_headers.py [--public] LIB    Lists the headers to install, relative to LIB.

Those are the public headers, which lie directly in perdure/ or in a module's folder, and every
header that they include, directly or not. With --public it lists only the former.
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include ["<](perdure/[^">]+)', re.M)


def public_headers(lib: str) -> list[str]:
    paths = [*Path(lib).glob("perdure/*.hpp"), *Path(lib).glob("perdure/*/*.hpp")]
    return sorted(str(path.relative_to(lib)) for path in paths)


def installed_headers(lib: str) -> list[str]:
    found = set()
    pending = public_headers(lib)
    while pending:
        header = pending.pop()
        if header not in found:
            found.add(header)
            pending += INCLUDE.findall(Path(lib, header).read_text(encoding="utf-8"))
    return sorted(found)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1:-1] not in ([], ["--public"]):
        sys.exit(__doc__)
    lister = public_headers if sys.argv[1:-1] else installed_headers
    print("\n".join(lister(sys.argv[-1])))
