#!/usr/bin/env python3
"""usage: embed_files.py OUTPUT FILE...    Writes the C++ source of `consoleFiles`."""

import sys
from pathlib import Path

BYTES_PER_LINE = 100


def literal(data: bytes) -> str:
    plain = bytes(range(ord(" "), ord("~") + 1)).translate(None, b'"\\?')
    pieces = [chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data]
    starts = range(0, len(pieces), BYTES_PER_LINE)
    return '""' + "".join('\n"' + "".join(pieces[at:at + BYTES_PER_LINE]) + '"' for at in starts)


def source(paths: list[Path]) -> str:
    entries = "".join(f'{{"{path.name}", {{{literal(path.read_bytes())}, {path.stat().st_size}}}}},\n'
                      for path in paths)
    return ('#include "perdure/admin/detail/console_files.hpp"\n\n'
            "std::span<const perdure::admin::ConsoleFile> perdure::admin::consoleFiles() {\n"
            f"static constexpr ConsoleFile files[] = {{  // NOLINT\n{entries}}};\nreturn files;\n}}\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    Path(sys.argv[1]).write_text(source([Path(name) for name in sys.argv[2:]]), encoding="ascii")
