#!/usr/bin/env python3
"""Compare the library's exports with what clang finds in the public headers.

Usage: exports_test.py LIBRARY INTERNAL_LIBRARY
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
CLANG = "clang++-19"
SKIPPED = 77
TYPE_DATA = re.compile(r"(?:vtable|VTT|typeinfo|typeinfo name) for (.*)")


def output(*command, text=None):
    done = subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout


def symbols(library, which="--defined-only"):
    """The type letter and the version of each dynamic symbol of ours."""
    found = {}
    for line in output("nm", "-D", which, library).splitlines():
        letter, symbol = line.split()[-2:]
        name, _, version = symbol.replace("@@", "@").partition("@")
        if letter != "A":
            found[name] = (letter, version)
    return found


def demangled(names):
    return dict(zip(names, output("c++filt", text="\n".join(names)).splitlines(), strict=True))


class Declarations:
    """What the public headers declare."""

    def __init__(self):
        self.mangled, self.types, self.templates = set(), set(), set()
        headers = (path for path in INCLUDE.rglob("*.h") if path.name != "eigen.h")
        source = "".join(f'#include "{path}"\n' for path in headers)
        dump = output(
            *(CLANG, "-std=c++20", "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"),
            *("-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=tapegrad"),
            text=source,
        )
        for node in json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]"):
            self.add(node, [])

    def add(self, node, scope):
        kind, path = node.get("kind"), [*scope, node.get("name", "")]
        if "mangledName" in node:
            self.mangled.add(node["mangledName"])
        elif kind == "CXXRecordDecl" and node.get("completeDefinition"):
            self.types.add("::".join(path))
        elif kind in ("FunctionTemplateDecl", "ClassTemplateDecl"):
            self.templates.add("::".join(path))
        if kind in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
            if kind == "EnumDecl":
                self.types.add("::".join(path))
            for inner in node.get("inner", []):
                self.add(inner, path)

    def public(self, symbols):
        """Those of `symbols` that are declared. A constructor has several, which read alike."""
        declared = set(demangled(sorted(self.mangled)).values())
        return {
            symbol
            for symbol, name in demangled(sorted(symbols)).items()
            if self.declares(re.sub(r"^(non-)?virtual thunk to ", "", name), declared)
        }

    def declares(self, name, declared):
        if name in declared:
            return True
        if data := TYPE_DATA.fullmatch(name):
            name = data[1]
            if name in self.types:
                return True
        # An instance of a public template, with public arguments, or what one holds.
        instance = re.match(r"(?:[^(]* )??(tapegrad::[\w:]+)(?:\[abi:\w+\])?<", name)
        if not instance or instance[1] not in self.templates or "{lambda" in name:
            return False
        known = self.types | self.templates
        own = name.partition("(")[0]
        return not re.match(r"(typeinfo.* for )?std::", own) and all(
            part in known for part in re.findall(r"tapegrad(?:::\w+)+", own)
        )


def main():
    if not shutil.which(CLANG):
        print(f"skipped: there is no {CLANG}; run scripts/setup lint")
        sys.exit(SKIPPED)
    library, internal = sys.argv[1:]
    exported = symbols(library)
    private = {name for name, (_, version) in exported.items() if "PRIVATE" in version}
    public = exported.keys() - private
    ours = re.compile(r"tapegrad_|_Z[A-Z]*(?:[hv]n?\d+_)?N[KRO]*8tapegrad")
    declared = Declarations().public(filter(ours.match, symbols(internal).keys() | public))

    problems = {
        "exported, but in no public header": public - declared,
        "in a public header, but not exported": declared - public,
    }
    modules = Path(library).parent.glob("libtapegrad_*.so")
    imports = {path.stem: symbols(path, "--undefined-only").keys() for path in modules}
    # Only with the CUDA module are all users of the private version here. It takes any slot.
    if "libtapegrad_cuda" in imports:
        unused = private.difference(*imports.values())
        used = set(demangled(sorted(private - unused)).values())
        problems["exported for the modules, but none needs it"] = {
            symbol
            for symbol, name in demangled(sorted(unused)).items()
            if name not in used and "::slots::" not in name
        }

    print(f"{len(public)} public symbols, and {len(private)} for the modules")
    for problem, names in problems.items():
        for name in demangled(sorted(names)).values():
            print(f"{problem}: {name}")
    sys.exit(any(problems.values()))


if __name__ == "__main__":
    main()
