"""Writes the driver API's headers, exports and dispatch table. Usage: driver.py FOLDER TARGET"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import emit
from tables import (
    SPEC_FOLDER,
    Call,
    Definition,
    Enum,
    Handle,
    Parameter,
    SpecError,
    read_calls,
    read_types,
)
from target import TARGETS, Target

# The extra member of a record whose call uses a default stream that no parameter names.
DEFAULT_STREAM = "default_stream"
# The toolkit for Linux has no headers for these that compile by themselves.
WITHOUT_HEADERS = {"Other graphics interfaces"}
ATTRIBUTES = {"proc", "needs", "as", "does", "unsupported", "only"}


def record_name(call: Call) -> str:
    return call.name.removeprefix("cu")


def has_hidden_stream(call: Call) -> bool:
    return call.per_thread is not None and all(each.type != "CUstream" for each in call.parameters)


def members(call: Call) -> dict[str, str]:
    """The type of each member of the call's record."""
    found = {each.name: each.type for each in call.parameters}
    return {**found, DEFAULT_STREAM: "CUstream"} if has_hidden_stream(call) else found


def check(calls: list[Call]) -> None:
    by_name = {call.name: call for call in calls}

    for call in calls:
        if unknown := call.attributes.keys() - ATTRIBUTES:
            raise SpecError(f"{call.name}: unknown attribute '{min(unknown)}'")
        if "as" in call.attributes:
            target = by_name.get(call.attributes["as"])
            if target is None or not members(call).items() <= members(target).items():
                raise SpecError(f"{call.name}: 'as' must name a call that has all its parameters")


def records(calls: list[Call]) -> Iterator[str]:
    yield from ("#pragma once", '#include "api/cuda_types.h"', "namespace heddle::api {")
    yield "enum class CallId : uint16_t {"
    yield from (f"  {record_name(call)} = {call.number}," for call in calls)
    yield "};"
    yield f"inline constexpr size_t kCallSlots = {max(call.number for call in calls) + 1};"
    for call in calls:
        fields = "".join(f" {kind} {name};" for name, kind in members(call).items())
        yield f"struct {record_name(call)} {{{fields} }};"
    yield "}"


def by_number(calls: list[Call]) -> list[Call | None]:
    numbered = {call.number: call for call in calls}
    return [numbered.get(number) for number in range(max(numbered) + 1)]


def required_pointer(call: Call, parameter: Parameter) -> str | None:
    """The initialiser of a RequiredPointer, if the parameter is one."""
    extents = parameter.extents
    sizes = extents.get("count") or extents.get("host")
    if not parameter.is_pointer or "optional" in extents:
        return None
    if not (sizes or "one" in extents or "string" in extents):
        return None
    record = record_name(call)
    place = f'"{parameter.name}", offsetof({record}, {parameter.name})'
    if sizes and sizes[0].isidentifier():
        return f"{{{place}, offsetof({record}, {sizes[0]}), sizeof({record}::{sizes[0]})}}"
    return f"{{{place}, 0, 0}}"


def call_table(types: list[Definition], calls: list[Call]) -> Iterator[str]:
    yield from ('#include "api/call.h"', "namespace heddle::api {", "namespace {")
    rows = []
    for call in by_number(calls):
        if call is None:
            rows.append("  {},")
            continue
        pointers = [text for each in call.parameters if (text := required_pointer(call, each))]
        span = f"k{record_name(call)}" if pointers else "{}"
        if pointers:
            yield f"constexpr RequiredPointer {span}[] = {{{', '.join(pointers)}}};"
        reason = f'"{call.unsupported}"' if call.unsupported else "nullptr"
        needs = call.attributes.get("needs", "init")
        rows.append(f'  {{"{call.name}", Needs::{needs}, {span}, {reason}}},')
    yield from ("}", "constinit const CallInfo kCalls[kCallSlots] = {", *rows, "};")
    yield from ("const char* result_name(CUresult result) {", "  switch (result) {")
    results = next(item for item in types if isinstance(item, Enum) and item.name == "CUresult")
    yield from (f'    case {name}: return "{name}";' for name, _ in results.members)
    yield from ("  }", "  return nullptr;", "}", "}")


def entry_point(call: Call, name: str, per_thread: bool, target: Target) -> Iterator[str]:
    values = [
        f"{each.name} ? {each.name} : CU_STREAM_PER_THREAD"
        if per_thread and each.type == "CUstream"
        else each.name
        for each in call.parameters
    ]
    if has_hidden_stream(call):
        values.append("CU_STREAM_PER_THREAD" if per_thread else "CU_STREAM_LEGACY")
    yield f"CUresult {target.convention}{name}({call.declaration()}) {{"
    yield f"  const api::{record_name(call)} record{{{', '.join(values)}}};"
    yield f"  return api::enter(api::CallId::{record_name(call)}, &record);"
    yield "}"


def exports(calls: list[Call], target: Target) -> Iterator[str]:
    yield from ('#include "api/call.h"', '#include "api/cuda.h"', "namespace api = heddle::api;")
    for call in calls:
        yield from entry_point(call, call.name, per_thread=False, target=target)
        if call.per_thread:
            yield from entry_point(call, call.per_thread.name, per_thread=True, target=target)
    yield "std::span<const api::EntryPoint> api::entry_points() {"
    yield "  static const EntryPoint kEntries[] = {"
    for call in sorted(calls, key=lambda each: (each.proc.name, each.proc.version)):
        forms = f"(void*)&{call.name}, (void*)&{emit.exported_names(call)[-1]}"
        yield f'    {{"{call.proc.name}", {call.proc.version}, {forms}}},'
    yield from ("  };", "  return kEntries;", "}")


def handlers(calls: list[Call]) -> Iterator[str]:
    yield from ("#pragma once", '#include "api/records.h"', '#include "base/result.h"')
    yield "namespace heddle::local {"
    for call in calls:
        if not call.unsupported and "as" not in call.attributes:
            yield f"Status serve(const api::{record_name(call)}& call);"
    yield "using Handler = Status (*)(const void* record);"
    yield "extern const Handler kHandlers[api::kCallSlots];"
    yield "}"


def dispatch(calls: list[Call]) -> Iterator[str]:
    by_name = {call.name: call for call in calls}
    yield from ('#include "local/handlers.h"', "namespace heddle::local {")
    yield "constinit const Handler kHandlers[api::kCallSlots] = {"
    for call in by_number(calls):
        if call is None or call.unsupported:
            yield "  nullptr,"
            continue
        record = f"static_cast<const api::{record_name(call)}*>(record)"
        argument = f"*{record}"
        if "as" in call.attributes:
            target = by_name[call.attributes["as"]]
            values = (
                f"{record}->{name}" if name in members(call) else "{}" for name in members(target)
            )
            argument = f"api::{record_name(target)}{{{', '.join(values)}}}"
        yield f"  []([[maybe_unused]] const void* record) {{ return serve({argument}); }},"
    yield from ("};", "}")


def facts(types: list[Definition], calls: list[Call]) -> Iterator[str]:
    yield from emit.layout_facts(types)
    for call in calls:
        if call.lacks_parameters or call.group in WITHOUT_HEADERS:
            continue
        yield f"SIGNATURE({call.name}, PFN_{call.proc.name}_v{call.proc.version})"
        if variant := call.per_thread:
            suffix = variant.name.removeprefix(call.name)
            yield f"SIGNATURE({variant.name}, PFN_{call.proc.name}_v{variant.version}{suffix})"


def probes(types: list[Definition], calls: list[Call]) -> Iterator[str]:
    """For tests: each call with `handle` for every handle, `pointer` for every pointer, else 0."""
    handles = {item.name for item in types if isinstance(item, Handle)}
    for call in calls:
        arguments = [
            f"({each.type})pointer"
            if each.is_pointer
            else f"({each.type})handle"
            if each.type in handles
            else "{}"
            for each in call.parameters
        ]
        takes_handle = any(each.type in handles for each in call.parameters)
        for name in emit.exported_names(call):
            flags = f"{int(takes_handle)}, {int(call.unsupported is not None)}"
            yield f"PROBE({name}, {flags}, ({', '.join(arguments)}))"


def coverage(calls: list[Call], nvml: list[Call]) -> Iterator[str]:
    def names(listed: Iterable[Call]) -> str:
        return ", ".join(f"`{call.name}`" for call in listed)

    def provided(listed: list[Call]) -> list[Call]:
        return [call for call in listed if not call.unsupported]

    yield from ("", "# Driver API", "")
    common = len(list(filter(Target().exports, calls)))
    yield f"`libcuda.so.1` exports {common} calls, with their `_ptds` and `_ptsz` forms, and"
    yield f"provides {len(provided(calls))}. `nvcuda.dll` also exports those for Direct3D."
    yield "The others return `CUDA_ERROR_NOT_SUPPORTED` and say why."
    yield "[The device](device.md) says where a provided call behaves otherwise than on a GPU."
    for group in dict.fromkeys(call.group for call in calls):
        own = [call for call in calls if call.group == group]
        yield from ("", f"## {group}", "", "| calls | provided |", "| --- | --- |")
        for reason in sorted({call.unsupported or "" for call in own}):
            listed = names(call for call in own if (call.unsupported or "") == reason)
            yield f"| {listed} | {'no: ' + reason if reason else 'yes'} |"
    yield from ("", "## NVML", "")
    yield f"`libnvidia-ml.so.1` exports {len(nvml)} calls, and provides those below. The others,"
    yield "which monitor and manage a GPU, return `NVML_ERROR_NOT_SUPPORTED` and say why."
    yield from ("", "| subject | calls |", "| --- | --- |")
    for group in dict.fromkeys(call.group for call in provided(nvml)):
        yield f"| {group} | {names(call for call in provided(nvml) if call.group == group)} |"


def main(folder: Path, target: Target) -> None:
    types = target.types(read_types(SPEC_FOLDER / "driver.types"))
    calls = read_calls(SPEC_FOLDER / "driver.calls")
    check(calls)
    exported = list(filter(target.exports, calls))
    prototypes = emit.prototypes(calls, "CUresult", target.convention)
    header = ["#pragma once", '#include "api/cuda_types.h"', *prototypes]
    emit.write(folder / "api/cuda_types.h", emit.types_header(types))
    emit.write(folder / "api/cuda.h", header)
    emit.write(folder / "api/records.h", records(calls))
    emit.write(folder / "api/call_table.cpp", call_table(types, calls))
    emit.write(folder / "api/exports.cpp", exports(exported, target))
    emit.write(folder / "api/exports.map", emit.version_script(exported))
    emit.write(folder / "api/exports.def", emit.module_definition(exported), emit.DEFINITION_BANNER)
    emit.write(folder / "api/facts.inc", facts(types, exported))
    emit.write(folder / "api/probes.inc", probes(types, exported))
    banner = "<!-- Generated from spec/: copy it from build/generated/api. -->"
    page = coverage(calls, read_calls(SPEC_FOLDER / "nvml.calls"))
    emit.write(folder / "api/api.md", page, banner)
    emit.write(folder / "local/handlers.h", handlers(calls))
    emit.write(folder / "local/dispatch.cpp", dispatch(calls))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), TARGETS[sys.argv[2]])
    except SpecError as error:
        sys.exit(f"spec: {error}")
