"""Writes the exports of cuBLAS and the other libraries. Usage: libraries.py FOLDER"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import emit
from tables import SPEC_FOLDER, Row, SpecError, read_rows

FOLDER = SPEC_FOLDER / "libraries"
# How each kind of parameter is declared, and its bytes.
KINDS = {
    "i8": ("signed char", 1),
    "i32": ("int", 4),
    "u32": ("unsigned", 4),
    "i64": ("Int", 8),
    "word": ("Word", 8),
    "ptr": ("void*", 8),
    "f32": ("float", 4),
    "f64": ("double", 8),
    "id": ("UniqueId", 8),
    # The handler gets the address of each of these.
    "at_f32": ("float", 8),
    "at_f64": ("double", 8),
    "at_c32": ("Complex32", 8),
    "at_c64": ("Complex64", 8),
}
SHOWN = {"word": "word", "ptr": "address", "id": "hidden", "f32": "real", "f64": "real"}
RETURNS = {"status": "int", "text": "const char*", "word": "Word"}
LETTERS = {"S": "f32", "D": "f64", "C": "c32", "Z": "c64", "H": "f16"}
FAILURES = (
    "invalid_value",
    "invalid_handle",
    "not_supported",
    "out_of_memory",
    "no_device",
    "other",
)
_GROUP = re.compile(r"<([^>]*)>|\{([^}]*)\}")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str
    member: str | None  # of Args; None for an output, or if the call has no use for it
    role: str = "value"


@dataclass
class Call:
    name: str
    handler: str
    parameters: list[Parameter]
    presets: dict[str, str]
    returns: str


@dataclass
class Library:
    name: str
    title: str = ""
    files: dict[str, str] = field(default_factory=dict)  # the version in each file
    statuses: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)  # the patterns of its calls
    calls: list[Call] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)

    @property
    def exports(self) -> list[str]:
        return [call.name for call in self.calls] + self.absent


def words_of(row: Row) -> list[str]:
    """Indented lines continue their row."""
    return row.words + [word for child in row.children for word in words_of(child)]


def pairs(words: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in words)}


def expand(pattern: str, element: str = "") -> Iterator[tuple[str, str]]:
    """Each name, with the element type that its letter stands for."""
    match = _GROUP.search(pattern)
    if match is None:
        yield pattern, element
        return
    for choice in match[0][1:-1].split(","):
        name = pattern[: match.start()] + choice.rpartition(":")[2] + pattern[match.end() :]
        yield from expand(name, LETTERS[choice[0].upper()] if match[1] else element)


def read_parameters() -> tuple[dict[str, Parameter], list[str]]:
    """Also gives the members that Args needs for them."""
    known: dict[str, Parameter] = {}
    members = []
    for row in read_rows(FOLDER / "parameters"):
        kind, *words = words_of(row)
        for name, member in pairs(words).items():
            if name in known:
                raise row.error(f"'{name}' is there already")
            known[name] = Parameter(name, kind, member or name)
            if not member:
                plain = dict.fromkeys(("f32", "f64", "real"), "double")
                plain |= dict.fromkeys(("ptr", "id"), "void*")
                members.append(f"{plain.get(kind, 'Word' if kind == 'word' else 'Int')} {name}")
    return known, members


def parameters_of(row: Row, words: list[str], known: dict[str, Parameter]) -> Iterator[Parameter]:
    for word in words:
        word, _, times = word.partition("*")
        name = word.strip(">?!")
        if word.startswith("_") and word[1:] in ("", *KINDS):
            found = Parameter("", word[1:] or "word", None)
        elif word.startswith(">") and name in (*KINDS, "size"):
            found = Parameter("", name, None, "optional_output" if "?" in word else "output")
        elif name in known:
            found = replace(known[name], role="required" if "!" in word else "value")
        else:
            raise row.error(f"'{word}' is not in the table of parameters")
        yield from [found] * int(times or 1)


def calls_of(row: Row, known: dict[str, Parameter]) -> Iterator[Call]:
    _, pattern, handler, *words = words_of(row)
    listed = list(parameters_of(row, [word for word in words if "=" not in word], known))
    for name, element in expand(pattern):
        presets = ({"type": element} if element else {}) | pairs([w for w in words if "=" in w])
        if name.endswith("64"):
            presets["wide"] = "1"
        kinds = {
            "size": "i64" if "wide" in presets else "i32",
            "real": "f64" if element.endswith("64") else "f32",
            "number": f"at_{element}",
        }
        own = [replace(each, kind=kinds.get(each.kind, each.kind)) for each in listed]
        yield Call(name, handler, own, presets, presets.pop("returns", "status"))


def read_library(path: Path, known: dict[str, Parameter]) -> Library:
    library = Library(path.stem)
    patterns: list[str] = []
    for row in read_rows(path):
        keyword, *words = words_of(row)
        if keyword == "library":
            library.title = words[0]
        elif keyword == "file":
            library.files[words[0]] = words[1]
        elif keyword == "statuses":
            library.statuses = {words[0] + key: int(n) for key, n in pairs(words[1:]).items()}
        elif keyword == "failures":
            library.failures = pairs(words)
        elif keyword == "group":
            patterns = library.groups.setdefault(" ".join(words), [])
        elif keyword == "call":
            patterns.append(words[0])
            library.calls += calls_of(row, known)
        elif keyword == "absent":
            library.absent += [name for word in words for name, _ in expand(word)]
        else:
            raise row.error(f"unknown row '{keyword}'")
    names = library.exports
    if len(set(names)) != len(names):
        raise SpecError(f"{path.name}: {max(names, key=names.count)} is there twice")
    return library


def read_libraries() -> list[Library]:
    known, _ = read_parameters()
    return [read_library(path, known) for path in sorted(FOLDER.glob("*.library"))]


def arguments_header(libraries: list[Library]) -> Iterator[str]:
    yield from ("#pragma once", '#include "libraries/call.h"', "namespace heddle::libraries {")
    yield from ("struct Args : Request {", *(f"  {each}{{}};" for each in read_parameters()[1]))
    yield "};"
    for handler in sorted({call.handler for library in libraries for call in library.calls}):
        yield f"Status {handler}(Args& args);"
    yield "}"


def place(member: str) -> str:
    return f"offsetof(Args, {member}), sizeof(kArgs->{member})"


def slot(parameter: Parameter) -> str:
    where = place(parameter.member) if parameter.member else f"0, {KINDS[parameter.kind][1]}"
    role = "unused" if parameter.role == "value" and not parameter.member else parameter.role
    style = SHOWN.get(parameter.kind, "integer") if parameter.member else "hidden"
    if re.fullmatch(r"scalars\[\d]\.pointer", parameter.member or ""):
        style = "scalar"
    return f'{{"{parameter.name}", {where}, Role::{role}, Shown::{style}}}'


def preset(member: str, value: str) -> str:
    if value.isidentifier():
        value = f"Int(decltype(Args{{}}.{member})::{value})"
    return f"{{{place(member)}, {value}}}"


def entry_point(call: Call, index: int) -> Iterator[str]:
    kinds = ["ptr" if "output" in each.role else each.kind for each in call.parameters]
    declared = ", ".join(f"{KINDS[kind][0]} p{i}" for i, kind in enumerate(kinds))
    packed = {"f32": "word_of(p{})", "f64": "word_of(p{})", "id": "Word(&p{})"}
    packed |= {kind: "Word(&p{})" for kind in KINDS if kind.startswith("at_")}
    words = [packed.get(kind, "Word(p{})").format(i) for i, kind in enumerate(kinds)]
    result = RETURNS[call.returns]
    yield f"{result} {call.name}({declared}) {{"
    yield f"  const Word words[] = {{{', '.join(words) or 0}}};"
    yield f"  return ({result})enter(calls[{index}], words);"
    yield "}"


def exports(library: Library) -> Iterator[str]:
    arrays: dict[str, str] = {}

    def array(element: str, rows: list[str]) -> str:
        text = f"constexpr {element} @[] = {{{', '.join(rows)}}};"
        return f"{arrays.setdefault(text, f'k{len(arrays)}') if rows else 'nullptr'}, {len(rows)}"

    table = []
    for call in library.calls:
        slots = array("Slot", [slot(each) for each in call.parameters])
        rest = {key: value for key, value in call.presets.items() if key != "type"}
        presets = array("Preset", [preset(key, value) for key, value in rest.items()])
        element = f"math::Type::{call.presets.get('type', 'unknown')}"
        table.append(f'  {{"{call.name}", {call.handler}, {element}, {slots}, {presets}}},')
    statuses = array("StatusName", [f'{{{n}, "{name}"}}' for name, n in library.statuses.items()])
    failures = ", ".join(library.failures[key] for key in FAILURES)

    yield '#include "libraries/arguments.h"'
    yield from ('#pragma GCC diagnostic ignored "-Winvalid-offsetof"',)
    yield from ("namespace heddle::libraries {", "namespace {", "constexpr Args* kArgs = nullptr;")
    yield from (text.replace("@", name) for text, name in arrays.items())
    yield f"static_assert({max(len(call.parameters) for call in library.calls)} <= kMaxSlots);"
    yield from ("constinit Call calls[] = {", *table, "};")
    yield from (f"[[maybe_unused]] constinit bool told[{len(library.absent) + 1}];", "}")
    yield f"constinit const Library kLibrary{{{statuses}, {failures}}};"
    yield from ("#pragma GCC visibility push(default)", 'extern "C" {')
    for index, call in enumerate(library.calls):
        yield from entry_point(call, index)
    for index, name in enumerate(library.absent):
        yield f'int {name}() {{ return refuse("{name}", told[{index}]); }}'
    yield from ("}", "#pragma GCC visibility pop", "}")


def version_script(library: Library, file: str) -> Iterator[str]:
    # NCCL's names alone have no version.
    yield "{" if library.name == "nccl" else f"{file} {{"
    yield from ("  global:", *(f"    {name};" for name in library.exports), "  local: *;", "};")


def shown(pattern: str) -> str:
    return "`" + re.sub(r"\b[SDCZH]:", "", pattern).replace("<", "{").replace(">", "}") + "`"


def coverage(libraries: list[Library]) -> Iterator[str]:
    yield from ("", "# Library calls", "")
    yield "These calls are provided; braces list choices, as in a shell. Each library also"
    yield "exports the other names in NVIDIA's headers, which return `NOT_SUPPORTED` and say so."
    yield "[Libraries](libraries.md) says how the calls behave."
    for library in libraries:
        files = " and ".join(f"`{file}`" for file in library.files)
        yield from ("", f"## {library.title}", "")
        yield f"{files}: {len(library.calls)} of {len(library.exports)} names."
        yield from ("", "| subject | calls |", "| --- | --- |")
        for group, patterns in library.groups.items():
            yield f"| {group} | {', '.join(map(shown, patterns))} |"


def main(folder: Path) -> None:
    libraries = read_libraries()
    out = folder / "libraries"
    emit.write(out / "arguments.h", arguments_header(libraries))
    for library in libraries:
        emit.write(out / f"{library.name}.cpp", exports(library))
        for file, version in library.files.items():
            emit.write(out / f"{file}.map", version_script(library, file))
            numbers = version.replace(".", ", ")
            emit.write(out / f"{file}.c", [f"const int heddle_version[] = {{{numbers}}};"])
    files = [file for library in libraries for file in library.files]
    emit.write(out / "files.inc", (f'{{"{file}", "{file}"}},' for file in files))
    banner = "<!-- Generated from spec/: copy it from build/generated/libraries. -->"
    emit.write(out / "library-calls.md", coverage(libraries), banner)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except SpecError as error:
        sys.exit(f"spec: {error}")
