"""`pytest --heddle` and `pytest --heddle-check`. Without either, this only declares them."""

from __future__ import annotations

import argparse
import os
from collections.abc import Generator
from typing import Any

import pytest

from heddle._activate import Error

_MARK = "heddle_unchecked"
_SUPPRESSIONS = "HEDDLE_CHECK_SUPPRESSIONS"


def _seconds(text: str) -> float:
    if not 0 <= float(text) <= 1e6:
        raise argparse.ArgumentTypeError("use 0 to 1000000 seconds")
    return float(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heddle", "running CUDA on the CPU")
    group.addoption("--heddle", action="store_true", help="use Heddle as the CUDA device")
    group.addoption(
        "--heddle-check",
        action="store_true",
        help="the same, and fail each test that makes a bad access, a race or another finding",
    )
    group.addoption(
        "--heddle-wait",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="how long to wait for work that a test or fixture leaves running; 0 for not at all "
        "(default: 60)",
    )


# Before conftest.py, which may import a CUDA package.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARK}: Heddle's findings and faults do not fail it")
    _start(config, config.option)


def _start(config: pytest.Config, options: argparse.Namespace) -> None:
    if not (options.heddle or options.heddle_check) or config.pluginmanager.has_plugin(_Watch.NAME):
        return
    try:
        watch = _Watch(config, options.heddle_check, options.heddle_wait)
    except Error as error:
        raise pytest.UsageError(f"heddle: {error}") from None
    config.pluginmanager.register(watch, _Watch.NAME)


class _Watch:
    """Asks, after each step of the run, what the device has to say of it."""

    NAME = "heddle-watch"

    def __init__(self, config: pytest.Config, checks: bool, seconds: float) -> None:
        from heddle import _harness, _journals, _process

        self._seconds = seconds
        self._find_harness = _harness.Harness.find
        self._harness: _harness.Harness | None = None
        self._journals: _journals.Journals | None = None
        self._late: list[str] = []  # of no test
        self._workers_launches = 0
        if checks:
            # An outer `heddle check` would write these, and would never see the findings.
            if any(os.environ.get(f"HEDDLE_CHECK_{form}") for form in ("JSON", "SARIF")):
                raise Error(
                    "--heddle-check writes no JSON or SARIF; for those, leave it out and use "
                    "`heddle check --sarif FILE pytest`"
                )
            self._journals = _journals.Journals()
            config.add_cleanup(self._journals.remove)
            fixed = {"HEDDLE_CHECK_FOLDER": self._journals.folder}
            if path := os.environ.get(_SUPPRESSIONS):
                fixed[_SUPPRESSIONS] = os.path.abspath(path)
            # Python's CUDA packages keep pools of memory to the end.
            wanted = os.environ.get("HEDDLE_CHECK") or "no-leaks"
            _process.enter("check", [f"--checks={wanted}"], fixed)
        else:
            _process.enter("run", [])
        self._environment = dict(os.environ)  # tests may change it

    def _take(self, *, orders: bool) -> list[str]:
        problems = []
        harness = self._harness = self._harness or self._find_harness()
        if harness is not None:
            waits = self._seconds != 0 and not harness.is_waiting()
            if waits and not harness.wait(self._seconds, orders=orders):
                problems.append(
                    f"work on the device was still running after {self._seconds:g} s; wait for "
                    "it, or change --heddle-wait"
                )
            if error := harness.recover():
                problems.append(f"work on the device failed with {error}")
            harness.turn_page()
        if self._journals is not None:
            problems[:0] = self._journals.take(self._environment)
        return [f"heddle: {problem}" for problem in problems]

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        # A race between a fixture and its test is a finding; one between two tests is not.
        text = "\n".join(self._take(orders=call.when == "teardown"))
        counts = bool(text) and item.get_closest_marker(_MARK) is None
        ours = None
        if counts and call.excinfo is None:
            # As an exception of the test's own, so that xfail applies.
            try:
                pytest.fail(text, pytrace=False)
            except pytest.fail.Exception:
                ours = call.excinfo = pytest.ExceptionInfo.from_current()
        report = (yield).get_result()
        if counts and report.skipped:
            report.outcome, report.longrepr = "failed", text
        elif text and (ours is None or call.excinfo is not ours):
            _append(report, text)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if text := "\n".join(self._take(orders=True)):
            before = f"{report.longrepr}\n" if report.failed else ""
            report.outcome, report.longrepr = "failed", before + text

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        launches, late = getattr(node, "workeroutput", {}).get(self.NAME, (0, []))
        self._workers_launches += launches
        self._late += late

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.INTERRUPTED:
            self._late += self._take(orders=True)
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            launches = self._journals.checked_launches if self._journals else 0
            output[self.NAME] = launches, self._late
        if self._late and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._late:
            terminalreporter.section("found by Heddle after the last test", red=True)
            terminalreporter.line("\n".join(self._late))
        if self._journals is not None:
            count = self._journals.checked_launches + self._workers_launches
            terminalreporter.line(f"heddle: checked {count} launch{'' if count == 1 else 'es'}")


def _append(report: pytest.TestReport, text: str) -> None:
    """Below the traceback if there is one, where JUnit files and --show-capture=no keep it."""
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("Heddle", text)
    elif isinstance(report.longrepr, str):
        report.longrepr += f"\n{text}"
    else:
        report.sections.append(("Heddle", text))
