import gc
import os
import signal

import pytest

# Tests run in parallel, and a thread pool in each would only compete with the others.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(20_000)  # as the `ntc` command does
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_real_board_is_flashed(monkeypatch):
    monkeypatch.setattr("ntc.build.drives.list_logical_devices", list)
    monkeypatch.setattr("ntc.build.drives.REMOUNT_S", 0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    from helpers import UNDISTRIBUTED  # it imports NumPy, which must see the setting above

    report = yield
    if report.skipped and os.environ.get("NTC_FORBID_SKIPS") and UNDISTRIBUTED not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped, which CI forbids: {report.longrepr}"
    return report
