"""Help, the manual page, completion, colour and progress."""

import contextlib
import fcntl
import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import unittest

from support import HEDDLE, PROGRAMS, SOURCE, Test, execute, heddle

PATH = f"{HEDDLE.parent}:{os.environ['PATH']}"


def section(text, title):
    return text.partition(f"\n{title}:\n")[2].partition("\n\n")[0].splitlines()


COMMANDS = [line.split()[0] for line in section(heddle("--help").stdout, "Commands")]
HELP = {name: heddle(name, "--help").stdout for name in COMMANDS}


def options_of(name):
    return re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", HELP[name])


def read_until(terminal, pattern=None):
    """With no pattern, until the other end is closed."""
    seen = b""
    with contextlib.suppress(OSError):
        while not (pattern and re.search(pattern, seen)):
            if not select.select([terminal], [], [], 60)[0]:
                raise AssertionError(f"no {pattern} in {seen}")
            seen += os.read(terminal, 4096)
    return seen


class Help(Test):
    def test_version(self):
        cmake = (SOURCE / "CMakeLists.txt").read_text()
        version = re.search(r"project\(Heddle VERSION (\S+)", cmake)[1]
        self.assert_prints(heddle("--version"), f"heddle {version}\n")

    def test_every_command_is_in_the_manual_pages(self):
        self.assertGreaterEqual(len(COMMANDS), 13)
        usage = (SOURCE / "docs/usage.md").read_text()
        for name in COMMANDS:
            self.assertIn(f"`heddle {name}", usage)
            self.assert_prints(heddle("help", name), HELP[name])

    def test_every_example_runs(self):
        (self.folder / "app").symlink_to(PROGRAMS / "static13")
        for name in COMMANDS:
            examples = section(HELP[name], "Examples")
            self.assertIn(f"heddle {name}", examples[0])
            for line in examples if name != "serve" else []:  # that would not end
                with self.subTest(line):
                    script = f"cd {shlex.quote(str(self.folder))} && {line}"
                    result = execute("bash", "-c", script, PATH=PATH)
                    self.assertEqual(result.returncode, 0, result.stderr)

    @unittest.skipUnless(shutil.which("mandoc"), "no mandoc")
    def test_manual_page(self):
        page = heddle("manual").stdout
        complaints = execute("mandoc", "-Tlint", "-Wwarning", stdin=page).stdout
        self.assertEqual([line for line in complaints.splitlines() if "date" not in line], [])
        shown = re.sub(".\b", "", execute("mandoc", "-Tascii", stdin=page).stdout)
        for name in COMMANDS:
            part = shown.partition(f"\n   heddle {name}\n")[2].partition("Examples:")[0]
            for option in options_of(name):
                self.assertIn(option, part)


class Completion(Test):
    CASES = [
        ("heddle pro", "profile"),
        ("heddle check --sar", "--sarif"),
        ("heddle run --threads 2 --mode th", "thread"),
        ("heddle compile --print ass", "assembly"),
        ("heddle completion fi", "fish"),
        ("heddle inspect only_f", "only_file"),
        ("heddle replay only_", "only_dir"),
        ("heddle trace -o only_", "only_dir"),
        ("heddle run --threads 2 heddl", "heddle"),
        ("heddle run cat only_f", "only_file"),
    ]

    def setUp(self):
        super().setUp()
        (self.folder / "only_file").touch()
        (self.folder / "only_dir").mkdir()
        self.environment = {"PATH": PATH, "HOME": str(self.folder), "TERM": "vt100", "PS1": ">"}

    def type_in(self, shell, setup):
        """At a real prompt: TAB, then Ctrl-A, to have the shell print the line that it has made."""
        terminal, other = pty.openpty()
        self.addCleanup(os.close, terminal)
        streams = {"stdin": other, "stdout": other, "stderr": other}
        with subprocess.Popen(
            shell, cwd=self.folder, env=self.environment, start_new_session=True, **streams
        ) as child:
            os.close(other)
            try:
                os.write(terminal, f"{setup}; PS1=rea''dy\n".encode())
                read_until(terminal, b"ready")
                for line, word in self.CASES:
                    os.write(terminal, f"{line}\t\x01printf '<%s>' \n".encode())
                    seen = read_until(terminal, rb"(?s)<heddle>.*ready").decode()
                    words = [each.rstrip("/") for each in re.findall("<([^%>]+)>", seen)]
                    self.assertEqual(words, [*line.split()[:-1], word], seen)
            finally:
                child.kill()

    def test_bash(self):
        self.type_in(["bash", "--norc", "-i"], "source <(heddle completion bash)")

    def test_bash_with_its_completion_package(self):
        package = "/usr/share/bash-completion/bash_completion"
        if not os.path.exists(package):
            self.skipTest("no bash-completion")
        self.type_in(["bash", "--norc", "-i"], f". {package}; source <(heddle completion bash)")

    @unittest.skipUnless(shutil.which("zsh"), "no zsh")
    def test_zsh(self):
        (self.folder / "_heddle").write_text(heddle("completion", "zsh").stdout)
        start = "bindkey -e; autoload compinit; {}compinit -u"
        self.type_in(["zsh", "-fi"], start.format("fpath+=$PWD; "))
        self.type_in(["zsh", "-fi"], start.format("") + "; source <(heddle completion zsh)")

    @unittest.skipUnless(shutil.which("fish"), "no fish")
    def test_fish(self):
        for line, word in self.CASES:
            script = f"heddle completion fish | source; complete -C '{line}'"
            output = subprocess.check_output(
                ["fish", "-c", script], cwd=self.folder, env=self.environment, text=True
            )
            self.assertEqual(
                [row.split("\t")[0].rstrip("/") for row in output.splitlines()], [word]
            )


class Terminal(Test):
    def start(self, *words, stdout=None, **variables):
        terminal, other = pty.openpty()
        self.addCleanup(os.close, terminal)
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
        child = subprocess.Popen(
            [HEDDLE, *words], cwd=PROGRAMS, stdout=stdout or other, stderr=other, env=environment
        )
        self.addCleanup(child.wait)
        self.addCleanup(child.kill)
        os.close(other)
        return terminal

    def test_colour(self):
        for words in ["--help"], ["walk"], ["inspect", "dot"], ["check", "./dot"]:
            with self.subTest(words):
                self.assertRegex(read_until(self.start(*words)), rb"\x1b\[1[;\d]*m.+\x1b\[0m")
                for variables in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
                    self.assertNotIn(b"\x1b", read_until(self.start(*words, **variables)))
                piped = heddle(*words, TERM="xterm")
                self.assertNotIn("\x1b", piped.stdout + piped.stderr)

    def test_progress(self):
        """A full pipe holds the command up until its progress has been seen."""
        trace = self.folder / "trace"
        heddle("trace", "--buffers", "-o", trace, "./traced", "prints")
        ptx = SOURCE / "examples/mandelbrot.ptx"
        for words, line in [
            (["compile", ptx, "--print=llvm"], rb"compiling kernel 1 of 1 \(\d+ s\) mandelbrot"),
            (["replay", trace], rb"replaying launch 1 of 1 \(\d+ s\)"),
        ]:
            with self.subTest(words):
                reader, writer = os.pipe()
                filling = b"." * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)
                os.write(writer, filling)
                terminal = self.start(*words, stdout=writer)
                os.close(writer)
                self.assertRegex(read_until(terminal, line), line)
                with open(reader, "rb") as pipe:
                    self.assertEqual(pipe.read(), filling + heddle(*words).stdout.encode())
                self.assertTrue(read_until(terminal).endswith(b"\r\x1b[K"))

    def test_a_large_kernel_is_mentioned_until_it_is_cached(self):
        ptx = self.folder / "large.ptx"
        body = "add.u32 %r, %r, 1;\n" * 20_000
        ptx.write_text(
            ".version 8.0\n.target sm_80\n.address_size 64\n"
            f".entry big() {{ .reg .u32 %r; {body} ret; }}\n.entry small() {{ ret; }}"
        )
        self.assertEqual(heddle("compile", "--cache-dir", self.folder / "other", ptx).stderr, "")
        for mentioned in [b"big"], []:
            seen = read_until(self.start("compile", "--cache-dir", self.folder / "cache", ptx))
            self.assertEqual(re.findall(rb"the large kernel (\w+)", seen), mentioned)
