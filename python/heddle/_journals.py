"""Follows the files to which checked processes append their findings: see src/findings/json.h."""

import json
import os
import shutil
import tempfile

from heddle._process import call


class Journals:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="heddle-check-")
        self._read: dict[str, int] = {}
        self._launches: dict[str, int] = {}

    @property
    def checked_launches(self) -> int:
        return sum(self._launches.values())

    def take(self, environment: dict[str, str]) -> list[str]:
        """The text of each finding that has been made, or made again, since the last call."""
        stretches = []
        for entry in sorted(os.scandir(self.folder), key=lambda entry: entry.name):
            if entry.name.endswith(".cut"):
                return [f"findings could not be stored; make room in {self.folder}, or set TMPDIR"]
            start = self._read.get(entry.name, 0)
            if entry.stat().st_size == start:
                continue
            with open(entry, "rb") as file:
                file.seek(start)
                added = file.read()
            added = added[: added.rfind(b"\n") + 1]
            self._read[entry.name] = start + len(added)
            records = [json.loads(line) for line in added.splitlines()]
            for record in records:
                if "checked" in record:
                    self._launches[entry.name] = record["checked"]
            if any("count" in record for record in records):
                stretches += [entry.path, str(start), str(start + len(added))]
        if not stretches:
            return []
        text = call(["findings", *stretches], environment).decode(errors="replace")
        return text.split("\0")[:-1]

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
