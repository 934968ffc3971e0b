"""What a CUDA program sees when the link to its remote device is attacked, or an end dies."""

import re
import signal

from faults import Client, LinkTest, silent_from_first_chunk, status, wait_until

from support import HEDDLE, PROGRAMS

LOST = "CUDA error cudaErrorDevicesUnavailable"


class Link(LinkTest):
    def server_command(self):
        return [HEDDLE, "serve"]

    def client_command(self, address):
        return [HEDDLE, "run", "--remote", address, PROGRAMS / "copies"]

    def test_a_spoilt_frame_is_a_cuda_error_for_its_own_client_alone(self):
        def check(client, answer, cause):
            self.assertEqual(answer, LOST)
            self.assertIn(cause, client.process.stderr.readline())

        self.try_every_fault("copy", check)

    def test_rewritten_buffers_never_arrive_stale(self):
        server = self.server()
        for send_ahead in ("off", "on"):
            with self.subTest(send_ahead=send_ahead):
                client = Client(self, server.address, SEND_AHEAD=send_ahead, STATS="on")
                self.assertEqual(client.ask("rewrite"), "ok")
                client.process.stdin.close()
                stats = client.process.stderr.read()
                # Otherwise no guess was made, or none had been rewritten.
                for count in (r"(\d+) hits", r"(\d+) stale"):
                    self.assertGreater(int(re.search(count, stats)[1]), 0, stats)

    def test_a_dead_server_is_a_cuda_error(self):
        server = self.server()
        client = Client(self, server.address)
        self.assertEqual(client.ask("spin"), "ok")
        server.process.kill()
        self.assertEqual(client.ask("wait"), LOST)
        self.assertIn(f"the device at {server.address} is lost", client.process.stderr.readline())

    def test_a_silent_server_is_a_cuda_error(self):
        client = self.proxied(self.server(), {"LINK_TIMEOUT": 3}, down=silent_from_first_chunk)
        self.assertEqual(client.ask("copy"), LOST)
        self.assertIn("stopped answering", client.process.stderr.readline())

    def test_a_dead_client_ends_its_kernel_and_no_other(self):
        server = self.server()
        bystander = Client(self, server.address)
        self.assertEqual(bystander.ask("copy"), "ok")
        others = server.children()
        client = Client(self, server.address)
        self.assertEqual(client.ask("spin"), "ok")
        (process,) = server.children() - others
        client.process.send_signal(signal.SIGKILL)
        wait_until(lambda: not status(process))
        self.assertEqual(bystander.ask("copy"), "ok")

    def test_the_servers_memory_limit_fails_one_allocation(self):
        client = Client(self, self.server(MAX_MEMORY=2048).address)
        self.assertEqual([client.ask("allocate"), client.ask("copy")], ["ok", "ok"])
