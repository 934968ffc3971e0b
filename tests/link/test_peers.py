"""The link between processes, without CUDA: keys, rights, limits and faults."""

import base64
import os
import re
import signal
import socket
import time
import unittest
from pathlib import Path

from faults import (
    BUILD,
    PATIENCE,
    Client,
    LinkTest,
    at_chunk,
    flipped,
    keygen,
    silent_from_first_chunk,
    status,
    wait_until,
)
from proxy import is_chunk

PEER = BUILD / "test/link_peer"
COPY = "copy 1048576"  # four chunks
ROOT = os.geteuid() == 0


class Test(LinkTest):
    def server_command(self):
        return [PEER, "serve"]

    def client_command(self, address):
        return [PEER, address]

    def stranger(self, server):
        host, port = server.address.split(":")
        connection = socket.create_connection((host, int(port)), PATIENCE)
        self.addCleanup(connection.close)
        return connection


class Keys(Test):
    def test_keygen_writes_secret_files_and_replaces_none(self):
        files = {each.name: each.read_bytes() for each in self.keys.iterdir()}
        self.assertEqual(set(files), {"server", "client"})
        self.assertEqual({each.stat().st_mode & 0o777 for each in self.keys.iterdir()}, {0o600})
        (self.keys / "server").unlink()
        again = keygen(self.keys)
        self.assertEqual(again.returncode, 1)
        self.assertIn("client exists", again.stderr)
        self.assertEqual([each.read_bytes() for each in self.keys.iterdir()], [files["client"]])

    def test_each_end_refuses_other_keys(self):
        def blocks(path):
            return re.findall(r"-----BEGIN.*?-----END.*?\n", path.read_text(), re.DOTALL)

        server = self.server()
        keygen(self.folder / "other")
        ours, theirs = blocks(self.keys / "client"), blocks(self.folder / "other/client")
        cases = {
            "trusts another server": (ours[:2] + theirs[2:], "has other keys"),
            "is another client": (theirs[:2] + ours[2:], "has other keys"),
            "has the certificate alone": (theirs[:1] + ours[1:], "is damaged"),
            "has half a file": (ours[:2], "is damaged"),
            "has the server's file": (blocks(self.keys / "server"), "holds the server's keys"),
        }
        for name, (parts, cause) in cases.items():
            with self.subTest(name):
                (self.folder / "mixed").write_text("".join(parts))
                client = Client(self, server.address, KEYS=self.folder / "mixed")
                self.assertIn(cause, client.ask("hello"))
        self.assertIn("heddle keygen", Client(self, server.address, KEYS="").ask("hello"))
        self.assertEqual(len(server.children()), 1)
        self.assertEqual(Client(self, server.address, KEYS=self.keys).ask("hello"), "ok")

    def test_another_version_or_protocol_is_named(self):
        def greeting(text):
            def edit(frames):
                next(frames)
                yield text
                yield from frames

            return edit

        server = self.server()
        for text, cause in ((b"HEDDLE\x02\0", "version 2"), (b"HTTP/1.1", "is not Heddle")):
            self.assertIn(cause, self.proxied(server, down=greeting(text)).ask("hello"))

    def test_no_plain_byte_and_no_nonce_is_seen_twice(self):
        def recorded(into):
            def edit(frames):
                for frame in frames:
                    into.append(frame)
                    yield frame

            return edit

        server = self.server()
        streams = [[], [], [], []]
        for up, down in (streams[:2], streams[2:]):
            client = self.proxied(
                server, {"SEND_AHEAD": "on"}, up=recorded(up), down=recorded(down)
            )
            for request in [COPY] * 6 + ["copy 600000", COPY, "copy 1000"]:
                self.assertEqual(client.ask(request), "ok")
        starts = []
        for stream in streams:
            self.assertNotIn(b"copy", b"".join(frame for frame in stream if not is_chunk(frame)))
            self.assertNotIn(bytes(range(100, 116)), b"".join(stream))
            chunks = list(filter(is_chunk, stream))
            self.assertEqual(len({chunk[8:16] for chunk in chunks}), len(chunks))
            starts += [chunk[16:32] for chunk in chunks]
        # The same bytes under the same nonces: each direction and connection has its own key.
        self.assertGreater(len(starts), 100)
        self.assertEqual(len(set(starts)), len(starts))


class Rights(Test):
    def test_a_clients_process_has_no_privileges_and_cannot_reach_the_key(self):
        cache = self.folder / "keys"  # even inside a folder that the process may write
        self.folder.chmod(0o755)
        with (self.keys / "server").open() as inherited:
            server = self.server(pass_fds=[inherited.fileno()], CACHE_DIR=cache)
            (gate,) = server.children()
            client = Client(self, server.address)
            self.assertEqual(client.ask(f"descriptor {inherited.fileno()}"), "no")
        for process in (client.ask("pid"), gate):
            fields = dict(line.split(":\t", 1) for line in status(process).splitlines())
            self.assertNotIn("0", fields["Uid"].split() + fields["Gid"].split())
            self.assertEqual((int(fields["CapPrm"], 16), fields["NoNewPrivs"]), (0, "1"))
        self.assertEqual(client.ask("read /etc/passwd"), "yes")
        self.assertEqual(client.ask(f"read {self.keys}/server"), "no")
        for process in (gate, server.process.pid):
            self.assertEqual(client.ask(f"read /proc/{process}/environ"), "no")

    def test_a_key_that_the_user_can_read_is_shut_off_or_refused(self):
        self.folder.chmod(0o755)
        (self.keys / "server").chmod(0o644)
        try:
            server = self.server(CACHE_DIR=self.keys)
        except AssertionError as refusal:  # without Landlock
            self.assertIn("could read", str(refusal))
            return
        client = Client(self, server.address)
        self.assertEqual(client.ask(f"read {self.keys}/server"), "no")
        self.folder.chmod(0o777)
        self.assertEqual(client.ask(f"write {self.folder}/new"), "no")

    def test_the_key_can_come_through_a_pipe(self):
        reading, writing = os.pipe()
        self.addCleanup(os.close, reading)
        with os.fdopen(writing, "w") as pipe:
            pipe.write((self.keys / "server").read_text())
        server = self.server(pass_fds=[reading], KEYS=f"/dev/fd/{reading}")
        self.assertEqual(Client(self, server.address).ask("hello"), "ok")

    @unittest.skipUnless(ROOT, "only root can read the server's memory")
    def test_only_the_gate_has_the_key_in_memory(self):
        text = (self.keys / "server").read_bytes().splitlines()[2]
        forms = (text, base64.b64decode(text)[-32:])

        def holds_key(process):
            with open(f"/proc/{process}/mem", "rb", 0) as memory:
                for line in Path(f"/proc/{process}/maps").read_text().splitlines():
                    if found := re.match(r"(\w+)-(\w+) rw", line):
                        first, last = (int(each, 16) for each in found.groups())
                        data = os.pread(memory.fileno(), last - first, first)
                        if any(form in data for form in forms):
                            return True
            return False

        server = self.server()
        (gate,) = server.children()
        client = Client(self, server.address)
        try:
            holders = list(filter(holds_key, (gate, server.process.pid, int(client.ask("pid")))))
        except PermissionError:
            self.skipTest("this root may not trace other users")
        self.assertEqual(holders, [gate])


class Limits(Test):
    def test_clients(self):
        server = self.server(MAX_CLIENTS=1)
        first = Client(self, server.address)
        process = first.ask("pid")
        self.assertIn("limit of 1 clients", Client(self, server.address).ask("hello"))
        first.process.stdin.close()
        wait_until(lambda: not status(process))
        self.assertEqual(Client(self, server.address).ask("hello"), "ok")
        self.assertEqual(server.log().count("\n"), 1)  # an orderly close is no error

    def test_memory(self):
        server = self.server(MAX_MEMORY=512)
        client = Client(self, server.address)
        self.assertEqual([client.ask(f"allocate {size}") for size in (100, 600)], ["yes", "no"])
        self.assertIn("died", client.ask("share 600"))
        self.assertIn("more memory than --max-memory", server.log())

    def test_strangers_take_no_clients_place(self):
        server = self.server(MAX_CLIENTS=1)
        strangers = [self.stranger(server) for _ in range(100)]
        self.assertEqual(Client(self, server.address).ask("hello"), "ok")
        self.assertIn(strangers[0].makefile("rb").read(), (b"", b"HEDDLE\x01\0"))

    def test_a_stranger_that_drips_bytes_is_cut_off(self):
        stranger = self.stranger(self.server(LINK_TIMEOUT=1))
        with self.assertRaises(ConnectionError):
            stranger.sendall(b"HEDDLE\x01\0" + (1 + (60000 << 32)).to_bytes(16, "little"))
            for _ in range(PATIENCE * 10):
                time.sleep(0.1)
                stranger.sendall(b"\0")


class Faults(Test):
    def test_a_spoilt_frame_ends_its_own_link_alone(self):
        server = self.try_every_fault(COPY, lambda _, answer, cause: self.assertIn(cause, answer))
        self.assertNotIn("WRONG BYTES", server.log())

    def test_a_spoilt_guess_ends_the_link(self):
        server = self.server()
        clean = self.proxied(server, {"SEND_AHEAD": "on"})
        for _ in range(8):
            self.assertEqual(clean.ask(COPY), "ok")
        self.assertRegex(clean.ask("stats"), r"^(\d\d) hits .*; \1 sent ahead.*0 late, 0 stale")
        # By then every chunk is a guess.
        spoil = at_chunk(6 * 4, lambda frame, _: flipped(frame, 100))
        client = self.proxied(server, {"SEND_AHEAD": "on"}, up=spoil)
        answers = [client.ask(COPY) for _ in range(7)]
        self.assertEqual(answers[:5], ["ok"] * 5)
        self.assertIn("does not fit its tag", "".join(answers))
        self.assertNotIn("WRONG BYTES", server.log())

    def test_chunks_may_come_in_any_order(self):
        def reversed_fours(frames):
            held = []
            for frame in frames:
                if not is_chunk(frame):
                    yield frame
                    continue
                held.insert(0, frame)
                if len(held) == 4:
                    yield from held
                    held.clear()

        client = self.proxied(self.server(), up=reversed_fours, down=reversed_fours)
        self.assertEqual([client.ask(COPY) for _ in range(8)], ["ok"] * 8)

    def test_a_dead_server_is_an_error(self):
        server = self.server()
        crashing, bystander = Client(self, server.address), Client(self, server.address)
        self.assertIn("died", crashing.ask("crash"))
        self.assertEqual(bystander.ask(COPY), "ok")
        children = server.children()
        server.process.kill()
        wait_until(lambda: not any(re.search(r"State:\t[^Z]", status(each)) for each in children))
        self.assertIn("died", bystander.ask(COPY))
        self.assertIn("Connection refused", Client(self, server.address).ask("hello"))

    def test_a_silent_server_is_an_error_but_a_busy_one_is_not(self):
        server = self.server()
        client = self.proxied(server, {"LINK_TIMEOUT": 3}, down=silent_from_first_chunk)
        waiting = Client(self, server.address, LINK_TIMEOUT=3)
        self.assertEqual(waiting.ask("hello"), "ok")
        self.assertIn("stopped answering", client.ask(COPY))
        time.sleep(1)
        self.assertEqual(waiting.ask("hello"), "ok")

    def test_a_dead_client_frees_its_process_even_if_that_is_stuck(self):
        server = self.server(LINK_TIMEOUT=3)
        processes = []
        for how in (signal.SIGKILL, signal.SIGSTOP):
            client = Client(self, server.address)
            processes.append(client.ask("pid"))
            self.assertEqual(client.ask("hang"), "ok")
            client.process.send_signal(how)
        wait_until(lambda: not any(map(status, processes)))
        self.assertIn("stopped answering", server.log())

    def test_a_forked_child_has_its_own_link_and_keeps_none_alive(self):
        server = self.server()
        client = Client(self, server.address)
        process = client.ask("pid")
        self.assertEqual([client.ask(COPY), client.ask("fork")], ["ok", "ok"])
        self.addCleanup(os.kill, int(client.process.stdout.readline()), signal.SIGKILL)
        self.assertEqual(client.ask(COPY), "ok")
        client.process.kill()
        wait_until(lambda: not status(process))
        self.assertNotIn("stopped answering", server.log())
