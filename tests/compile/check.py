#!/usr/bin/env python3
"""Tests what the compiler says, with the flags that BUILD uses for this directory.

check.py headers BUILD LIB    each public header under LIB compiles alone and leaks no dependency
check.py mistakes BUILD FILE  each mistake in FILE gives one error, with the expected words
check.py returns BUILD HEADER after HEADER, a forgotten co_return is an error even without -Werror
check.py fmt BUILD ROOT       each source under ROOT includes the headers that fmt 12 needs

For `mistakes`, FILE is a correct program, followed by its mistakes in this form:

    #ifdef NAME  // the words of the error
    ...
    #endif

Words that mention g++ 12 are expected of it alone; other compilers must accept that code.
The same holds for a mistake whose NAME ends in _ON_CLANG, and clang.
One whose NAME ends in _IS_DISCARDED gives a warning, which is made an error here.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PRIVATE_DEPENDENCY = re.compile(
    r"\S*/(lmdb\.h|liburing\.h|libpq-fe\.h|xxhash\.h|openssl/\S+|fmt/\S+)")
MISTAKE = re.compile(r"^#ifdef (\w+) +// (.+?)\n(.*?)^#endif", re.M | re.S)


class Compiler:
    def __init__(self, build: str) -> None:
        self.build = build
        entries = json.loads(Path(build, "compile_commands.json").read_text())
        command = next(e["command"] for e in entries if e["output"].startswith("tests/compile/"))
        words = shlex.split(command)
        self.command = words[:words.index("-MD")] + ["-O0", "-fdiagnostics-color=never"]

    def run(self, *arguments: str, source: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self.command, *arguments], input=source, cwd=self.build, text=True,
                              capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)

    def check(self, source: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run(*arguments, "-fsyntax-only", "-xc++", "-", source=source)


def report(problem_of: Callable[[str], str | None], cases: Sequence[str]) -> bool:
    """Prints a line for each case, and returns whether all passed."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        problems = list(pool.map(problem_of, cases))
    for case, problem in zip(cases, problems):
        print(f"FAILED {case}: {problem}" if problem else f"ok {case}")
    return bool(cases) and not any(problems)


def headers(compiler: Compiler, lib: str) -> bool:
    def problem_of(header: str) -> str | None:
        result = compiler.check(f"#include <{header}>\n", "-H")
        included = re.compile(r"^\.+ .*\n", re.M)
        if result.returncode != 0:
            return included.sub("", result.stderr)
        leak = PRIVATE_DEPENDENCY.search("".join(included.findall(result.stderr)))
        return f"it includes {leak[0]}" if leak else None

    lister = Path(lib).parent / "packaging/installed_headers.py"
    return report(problem_of, subprocess.check_output([lister, "--public", lib], text=True).split())


def mistakes(compiler: Compiler, file: str) -> bool:
    text = Path(file).read_text()
    cases = {name: (words, code) for name, words, code in MISTAKE.findall(text)}
    gcc12 = compiler.check("#if defined(__clang__) || __GNUC__ != 12\n#error\n#endif\n")

    clang = compiler.check("#ifndef __clang__\n#error\n#endif\n")

    with tempfile.TemporaryDirectory() as directory:
        # Precompiled, so that a mistake costs only its own lines.
        correct = f"{directory}/correct.hpp"
        Path(correct).write_text(MISTAKE.sub("", text))
        result = compiler.run("-w", "-xc++-header", correct, "-o", f"{correct}.gch")
        if result.returncode != 0:
            sys.exit(f"the correct part does not compile:\n{result.stderr}")

        def problem_of(name: str) -> str | None:
            words, code = cases[name]
            warnings = "-Werror=unused-result" if name.endswith("_IS_DISCARDED") else "-w"
            output = compiler.check(code, warnings, "-include", correct).stderr
            # Newer g++ indents an error that only explains the one before it.
            errors = re.findall(r"^\S.*error: .*", output, re.M)
            if "g++ 12" in words and gcc12.returncode != 0:
                return output
            if name.endswith("_ON_CLANG") and clang.returncode != 0:
                return output
            if len(errors) == 1 and f"perdure: {words}" in errors[0]:
                return None
            return f"expected one error with '{words}', got {len(errors)}\n{output}"

        return report(problem_of, list(cases))


def returns(compiler: Compiler, header: str) -> bool:
    def problem_of(code: str) -> str | None:
        errors = compiler.check(f"#include <{header}>\n{code}\n", "-Wno-error").stderr
        return None if re.search(r"error: .*coroutine does not return", errors) else "it compiles"

    return report(problem_of, ["perdure::Task<int> f(bool b) { if (b) co_return 1; }"])


def fmt(_compiler: Compiler, root: str) -> bool:
    """Older versions of fmt declare these names in more headers, so they would not notice."""
    def problem_of(directory: str) -> str | None:
        for path in Path(root, directory).rglob("*.[ch]pp"):
            text = path.read_text()
            if "<fmt/core.h>" in text:
                return f"{path} needs <fmt/format.h> in place of <fmt/core.h>"
            if "fmt::join" in text and "<fmt/ranges.h>" not in text:
                return f"{path} needs <fmt/ranges.h> for fmt::join"
        return None

    return report(problem_of, ["bench", "examples", "lib", "tests"])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    test = {"headers": headers, "mistakes": mistakes, "returns": returns, "fmt": fmt}[sys.argv[1]]
    sys.exit(0 if test(Compiler(sys.argv[2]), sys.argv[3]) else 1)
