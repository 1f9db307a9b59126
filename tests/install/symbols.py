#!/usr/bin/env python3
"""usage: symbols.py SHARED STATIC PROGRAMS...    Checks what libperdure.so exports.

SHARED and STATIC are the two forms of the library. PROGRAMS are archives of code that uses only the
public headers. The rest of the suite links statically, and would not notice a hidden symbol.
"""

import re
import subprocess
import sys

# A mangled name in namespace perdure, also as a local static, a guard, a vtable or a typeinfo.
OURS = re.compile(r"_Z(GV|T[HISV])?Z?NK?7perdure")


def symbols(kinds: str, *arguments: str) -> set[str]:
    """The names of the symbols whose letter in nm's output is among `kinds`."""
    lines = subprocess.check_output(["nm", "--portability", *arguments], text=True).splitlines()
    return {words[0] for words in map(str.split, lines) if len(words) > 1 and words[1] in kinds}


def none_of(names: set[str], problem: str) -> bool:
    if names:
        readable = subprocess.check_output(["c++filt"], input="\n".join(sorted(names)), text=True)
        print(f"{problem}:\n{readable}\n")
    return not names


def check(shared: str, static: str, *programs: str) -> bool:
    variables, functions = "BDRVu", "TW"
    exported = symbols(variables + functions, "--dynamic", shared)
    hidden = symbols(variables + functions, static) - exported
    needed = symbols("U", *programs)
    # Such a variable, as `valueType<T>` is, is compared by address or holds state.
    duplicated = {name for name in symbols(variables, *programs) if OURS.match(name)}

    links = none_of(needed & hidden, "Programs need these, which the shared library hides")
    shares = none_of(duplicated & hidden, "Programs and the shared library each have their own")
    compiled = symbols("T", static)
    print(f"The library exports {len(compiled & exported)} of its {len(compiled)} functions;"
          " most should be hidden")
    hides = len(compiled & exported) < len(compiled & hidden)
    return links and shares and hides and bool(needed & exported)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    sys.exit(0 if check(*sys.argv[1:]) else 1)
