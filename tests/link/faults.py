"""What the proxy can do to a link, and the servers and clients to try it on."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from proxy import HEADER, TAG_BYTES, Proxy, is_chunk

BUILD = Path(os.environ["HEDDLE_TEST_BUILD"])
PATIENCE = 120  # seconds, for a machine that is busy


def at_chunk(number, change):
    """Passes on `change(frame, earlier chunks)` in place of one chunk."""

    def edit(frames):
        earlier = []
        for frame in frames:
            if is_chunk(frame):
                earlier.append(frame)
                if len(earlier) == number + 1:
                    frame = change(frame, earlier[:-1])
            if isinstance(frame, Cut):
                yield frame
                return
            yield frame

    return edit


class Cut(bytes):
    """The last bytes before the proxy closes the connection."""


def flipped(frame, at):
    changed = bytearray(frame)
    changed[at] ^= 1
    return bytes(changed)


def shortened(frame, _):
    kind, length, nonce = HEADER.unpack_from(frame)
    return HEADER.pack(kind, length - 1, nonce) + frame[HEADER.size + 1 :]


def record_after_chunk(change):
    """Passes on `change(frame)` in place of the TLS frame after the first chunk."""

    def edit(frames):
        for frame in frames:
            yield frame
            if is_chunk(frame):
                yield change(next(frames))
                yield from frames

    return edit


# For a copy of at least three whole chunks: the edit, and what the error says.
FAULTS = {
    "changed": (at_chunk(1, lambda f, _: flipped(f, 1000)), "does not fit its tag"),
    "changed tag": (at_chunk(1, lambda f, _: flipped(f, -TAG_BYTES)), "does not fit its tag"),
    "changed nonce": (at_chunk(1, lambda f, _: flipped(f, 12)), "unannounced"),
    "changed kind": (at_chunk(1, lambda f, _: flipped(f, 0)), "malformed"),
    "replayed": (at_chunk(1, lambda f, old: old[0] + f), "came twice"),
    "substituted": (
        at_chunk(1, lambda f, old: f[: HEADER.size] + old[0][HEADER.size :]),
        "does not fit its tag",
    ),
    "shortened": (at_chunk(1, shortened), "wrong length"),
    "dropped": (at_chunk(1, lambda f, _: b""), "missing"),
    "truncated": (at_chunk(1, lambda f, _: Cut(f[:1000])), "was cut"),
    "changed record": (record_after_chunk(lambda f: flipped(f, -1)), "TLS says"),
    "replayed record": (record_after_chunk(lambda f: f + f), "TLS says"),
    "dropped record": (record_after_chunk(lambda f: b""), "tampered"),
}


def silent_from_first_chunk(frames):
    """As a pulled cable: nothing more arrives, and nothing says so."""
    for frame in frames:
        if is_chunk(frame):
            break
        yield frame
    for _ in frames:
        pass
    time.sleep(PATIENCE)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def start(test, command, variables, **options):
    """A process that ends with the test."""
    process = subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **{f"HEDDLE_{name}": str(value) for name, value in variables.items()}},
        text=True,
        **options,
    )
    test.addCleanup(process.__exit__, None, None, None)
    test.addCleanup(process.kill)
    return process


class Server:
    def __init__(self, test, command, variables, **options):
        self.log_file = test.folder / f"log-{time.monotonic_ns()}"
        with self.log_file.open("w") as log:
            variables = {"LISTEN": "127.0.0.1:0", **variables}
            self.process = start(test, command, variables, stderr=log, **options)
        wait_until(lambda: "\n" in self.log())
        listening = re.match(r"heddle: listening on (\S+)", self.log())
        assert listening, self.log()
        self.address = listening[1]
        wait_until(lambda: len(self.children()) == 1)  # its trial of a session has ended

    def log(self):
        return self.log_file.read_text()

    def children(self):
        """The gate and the clients' processes."""
        parent = f"\nPPid:\t{self.process.pid}\n"
        return {
            int(each.name) for each in Path("/proc").glob("[0-9]*") if parent in status(each.name)
        }


def status(process):
    """Empty once the process is gone."""
    try:
        return Path(f"/proc/{process}/status").read_text()
    except OSError:
        return ""


class Client:
    """A program that answers each line of its input with a line."""

    def __init__(self, test, address, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        variables = {"KEYS": test.keys / "client", "LINK_TIMEOUT": PATIENCE, **variables}
        self.process = start(test, test.client_command(address), variables, **pipes)

    def ask(self, request):
        """The answer, or else the error."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{request}\n".encode())
        return (self.process.stdout.readline() or self.process.stderr.readline()).strip()


def keygen(folder):
    command = [BUILD / "bin/heddle", "keygen", folder]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class LinkTest(unittest.TestCase):
    """Subclasses give `server_command()` and `client_command(address)`."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.keys = self.folder / "keys"
        self.assertEqual(keygen(self.keys).returncode, 0)

    def server(self, pass_fds=(), **variables):
        variables = {"KEYS": self.keys / "server", "LINK_TIMEOUT": PATIENCE, **variables}
        return Server(self, self.server_command(), variables, pass_fds=pass_fds)

    def proxied(self, server, variables=None, **edits):
        proxy = Proxy(server.address, **edits)
        self.addCleanup(proxy.close)
        return Client(self, proxy.address, **variables or {})

    def try_every_fault(self, request, check):
        """Spoils a copy in each way, and calls `check(client, answer, cause)`. Gives the server."""
        server = self.server(MAX_CLIENTS=100)
        bystander = Client(self, server.address)
        for direction in ("up", "down"):
            for name, (edit, cause) in FAULTS.items():
                with self.subTest(name, direction=direction):
                    client = self.proxied(server, **{direction: edit})
                    answer = client.ask(request)
                    # A record that is replayed may have been the last of the copy.
                    if name == "replayed record" and answer == "ok":
                        answer = client.ask(request)
                    check(client, answer, cause)
                    self.assertEqual(bystander.ask(request), "ok")
        wait_until(lambda: len(server.children()) == 2)
        return server
