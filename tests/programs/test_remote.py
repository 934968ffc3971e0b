"""Programs on the devices of `heddle serve`. test_link.py has what can go wrong on the way."""

import os
import shutil

from faults import LinkTest, wait_until

from support import BUILD, HEDDLE, PROGRAMS, SOURCE, Test, heddle, workload_output

# These need what a remote device refuses, or look into the process that has the device.
LOCAL_API_TESTS = (SOURCE / "tests/api/local_only.txt").read_text()


class Remote(LinkTest, Test):
    def server_command(self):
        return [HEDDLE, "serve"]

    def remotely(self, servers, *words, command="run", **variables):
        options = [word for server in servers for word in ("--remote", server.address)]
        return heddle(command, *options, "--keys", self.keys / "client", *words, **variables)

    def test_memory_of_every_kind(self):
        server = self.server()
        for case in set(heddle("run", "./traced").stdout.split()) - {
            "killed",
            "killed_in_launch",
            "every_device",
        }:
            with self.subTest(case):
                result = self.remotely([server], "./traced", case)
                printed = "kernel 1\nok\n" if case == "prints" else "ok\n"
                self.assertEqual((result.stdout, result.returncode), (printed, 0), result.stderr)
                if case == "fault":
                    self.assert_one_line(result, "scale(float*, float)")

    def test_pinned_memory_behind_odd_pointers_is_right_or_a_fault(self):
        server = self.server()
        self.assert_prints(self.remotely([server], "./traced", "+odd_pointers"), "ok\n")
        result = self.remotely([server], "./traced", "+inverted_pointer")
        self.assertEqual(result.stdout, "cudaErrorIllegalAddress\nok\n")
        wait_until(lambda: len(server.children()) == 1)
        self.assertEqual(server.log().count("\n"), 1, server.log())  # an exit is no failure

    def test_a_blocking_upload_ends_earlier_kernels(self):
        keys = os.path.relpath(self.keys, PROGRAMS)  # the program leaves that folder
        words = ("--remote", self.server().address, "--keys", keys, "./traced", "+uploads_wait")
        printed = "".join(f"kernel {round}\nhost {round}\n" for round in range(3))
        self.assertEqual(heddle("run", *words).stdout, printed + "ok\n")

    def test_every_kind_of_runtime_call(self):
        server = self.server(DEVICES=2)
        for case in heddle("run", "./runtime_calls13").stdout.split():
            with self.subTest(case):
                result = self.remotely([server], "./runtime_calls13", case)
                self.assertEqual((result.stdout, result.returncode), ("ok\n", 0), result.stderr)
        self.assert_prints(self.remotely([server], "./relocatable"), workload_output(13))

    def test_the_api_tests(self):
        left_out = ":".join(
            line.split()[0] for line in LOCAL_API_TESTS.splitlines() if line[:1].isalpha()
        )
        server = self.server(DEVICES=2)
        result = self.remotely(
            [server], BUILD / "test/api_test", "--gtest_brief=1", f"--gtest_filter=-{left_out}"
        )
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, r"PASSED  \] \d\d+ tests")

    def test_several_servers_are_several_devices(self):
        servers = [self.server(DEVICES=2), self.server()]
        self.assert_prints(self.remotely(servers, "./traced", "every_device"), "3 ok\n")
        result = self.remotely(servers, "./traced", "every_device", CUDA_VISIBLE_DEVICES="2,0")
        self.assert_prints(result, "2 ok\n")
        result = self.remotely(servers, "./traced", "every_device", CUDA_VISIBLE_DEVICES="2,0,2")
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("name each device only once", result.stderr)
        for case in "host_writes", "images", "graph_with_host_function":
            result = self.remotely(servers, "./traced", case, CUDA_VISIBLE_DEVICES="2")
            self.assert_prints(result, "ok\n")

    def test_another_driver(self):
        server = self.server(DRIVER=shutil.copy(PROGRAMS / "libother_driver.so", self.folder))
        for case in "hidden_pointers", "images", "variables", "captured_node_is_edited":
            self.assert_prints(self.remotely([server], "./traced", case), "ok\n")

    def test_what_cannot_work_is_refused_by_name(self):
        test = "--gtest_filter=Driver.AnotherProcessSharesMemoryAndWaitsForAnEvent"
        result = self.remotely([self.server(DEVICES=2)], BUILD / "test/api_test", test)
        self.assert_one_line(result, "cuIpcGet", "CUDA_ERROR_NOT_SUPPORTED", "--remote")

    def test_a_remote_run_can_be_traced_and_replayed_here(self):
        trace = self.folder / "trace"
        words = ("--buffers", "-o", trace, "./traced", "host_writes")
        self.assert_prints(self.remotely([self.server()], *words, command="trace"), "ok\n")
        self.assertIn("6 launches", heddle("replay", trace).stdout)
