#!/usr/bin/env python3
"""usage: includes.py ROOT    Checks how the files of lib/perdure include each other.

A module includes only itself and the modules that come before it in lib/meson.build.
An installed header has its declarations, and none of its includes, between the two pragmas that
export them.
g++ takes a class's visibility from its first declaration, so a private file that declares an
installed class ahead puts that line between the same pragmas. It has no other use for them.
"""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

PUSH = "#pragma GCC visibility push(default)\n"
POP = "#pragma GCC visibility pop\n"
INCLUDE = re.compile(r'^\s*#\s*include (?:"|<(?=perdure/))([^">]+)', re.M)
EXPORTED_AHEAD = re.compile(rf"{re.escape(PUSH)}(?:(?:class|struct) \w+;\n)+{POP}")
DEFINITION = re.compile(r"^(?:class|struct) (?:\[\[.*?\]\] )?(\w+) [^;\n]*[{:]", re.M)
FORWARD_DECLARATION = re.compile(r"^(class|struct) (\w+);", re.M)
NAMESPACE = re.compile(r"^namespace ", re.M)


def module_of(name: str) -> str | None:
    """Of "perdure/MODULE/...". The header perdure/perdure.hpp is in none."""
    parts = name.split("/")
    return parts[1] if len(parts) > 2 and parts[0] == "perdure" and ".." not in parts else None


def order_problems(name: str, text: str, modules: list[str]) -> Iterator[str]:
    module = module_of(name)
    if module is None:
        return
    if module not in modules:
        yield "its module is not in lib/meson.build"
        return
    allowed = modules[:modules.index(module) + 1]
    for included in INCLUDE.findall(text):
        if module_of(included) not in allowed:
            yield f"it includes {included}, but may include only from perdure/{{{','.join(allowed)}}}"


def export_problems(text: str, installed: bool) -> Iterator[str]:
    before, pushed, after = text.partition(PUSH)
    if not installed:
        if pushed:
            yield "it is not installed, so it needs no visibility pragmas"
    elif NAMESPACE.search(before) or (pushed and not after.endswith(POP)):
        yield f"it is installed: put `{PUSH.strip()}` after its includes, and `{POP.strip()}` last"
    elif re.search(r"^\s*#\s*include", after, re.M):
        yield "it has an include between its visibility pragmas"


def declaration_problems(text: str, exported_classes: set[str]) -> Iterator[str]:
    for key, name in FORWARD_DECLARATION.findall(text):
        if name in exported_classes:
            yield f"`{key} {name};` would hide an installed class: put it between visibility pragmas"


def problems(root: Path) -> Iterator[str]:
    lib = root / "lib"
    modules = re.findall(r"subdir\('perdure/(\w+)'\)", (lib / "meson.build").read_text())
    lister = root / "packaging/installed_headers.py"
    installed = set(subprocess.check_output([lister, lib], text=True).split())
    texts = {str(path.relative_to(lib)): path.read_text(encoding="utf-8")
             for path in sorted(lib.glob("perdure/**/*.[ch]pp"))}

    def classes_in(names: Iterable[str]) -> set[str]:
        return {each for name in names for each in DEFINITION.findall(texts[name])}

    # Namespaces are not told apart, so a name that a private header also defines is left out.
    private_headers = (name for name in texts if name.endswith(".hpp") and name not in installed)
    exported_classes = classes_in(installed) - classes_in(private_headers)
    for name, text in texts.items():
        if name not in installed:
            text = EXPORTED_AHEAD.sub("", text)
        found = [*order_problems(name, text, modules), *export_problems(text, name in installed)]
        if name not in installed:
            found += declaration_problems(text, exported_classes)
        yield from (f"lib/{name}: {problem}" for problem in found)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or 0)
