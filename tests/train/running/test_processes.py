"""Real processes: kills, Ctrl-C, a user's own `train.py`, and a Dask cluster on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import psutil
import pytest

import train
from train.errors import UserError

BIN = Path(sys.executable).parent
SWEEP = (
    "--agent instance sigmoid --gamma 0.8 0.98 --seeds 2 "
    "--episodes 40 --eval-every 4 --starts 4 --tensorboard false"
)
# Saving after every episode puts many more kills inside a save. Workers run a plugin's top level too.
HURRY = "from train.running import worker\nworker.LONGEST_SLICE = 0\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A working folder whose own modules bear our packages' names."""
    folder = tmp_path_factory.mktemp("home")
    for name in ("train.py", "agents.py"):
        (folder / name).write_text("raise SystemExit('the wrong module was imported')\n")
    (folder / "hurry.py").write_text(HURRY)
    return folder


def start(home, out, *flags):
    command = [BIN / "robot-nav", "train", *SWEEP.split(), "--plugin", "hurry.py", "--out", out, *flags]
    return subprocess.Popen(
        command,
        cwd=home,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, out):
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0, errors
    return (out / "metrics.csv").read_text()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def next_save(out, process):
    def saves():
        return {path.stat().st_mtime_ns for path in out.glob("populations/*.npz")}

    before = saves()
    until(lambda: saves() != before or process.poll() is not None)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(scope="module")
def unbroken(home):
    return finish(start(home, home / "unbroken", "--workers", "1"), home / "unbroken")


KILLS = """
import os, signal, sys
from train.cli import main

main([*sys.argv[1:], "--episodes", "1", "--out", "warm"])  # Each fork is then ready to train at once.


def die_at_a_change(event, arguments):
    global changes_left
    is_write = event == "open" and isinstance(arguments[0], str) and arguments[2] & os.O_TRUNC
    if (is_write or event in ("os.rename", "os.remove")) and (changes_left := changes_left - 1) == 0:
        if is_write and not arguments[0].endswith(".lock"):
            with open(arguments[0], "wb") as file:
                file.write(b"half a file")
        os.kill(os.getpid(), signal.SIGKILL)


for changes_left in range(1, 31):
    if not os.fork():
        sys.addaudithook(die_at_a_change)
        os._exit(main(sys.argv[1:]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), file=sys.stderr)
"""


def test_thirty_kills_each_at_another_change_of_a_file_change_nothing(home, unbroken):
    out = home / "killed"
    flags = [*SWEEP.split(), "--plugin", "hurry.py", "--out", out, "--workers", "1"]
    command = [sys.executable, "-P", "-c", KILLS, "train", *flags]
    killing = subprocess.Popen(
        command, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert messages(killing) == [str(-signal.SIGKILL)] * 30
    assert any(out.glob("populations/*.npz"))

    process = start(home, out, "--workers", "2")
    next_save(out, process)
    assert process.poll() is None, process.communicate()[1]
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()
    until(lambda: all(map(is_gone, children)), 20)
    assert finish(start(home, out, "--workers", "2"), out) == unbroken


def test_a_local_sweep_opens_no_port_and_ctrl_c_ends_it_quietly_with_its_workers(home, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    process = start(home, home / "interrupted", "--episodes", "1000")
    next_save(home / "interrupted", process)
    parent = psutil.Process(process.pid)
    children = parent.children(recursive=True)
    assert children or psutil.cpu_count() == 1  # By default there is a worker for each core.
    ports = [connection for member in (parent, *children) for connection in member.net_connections()]
    os.killpg(process.pid, signal.SIGINT)
    assert messages(process) == ["robot-nav: interrupted"]
    assert (process.returncode, ports) == (130, [])
    until(lambda: all(map(is_gone, children)), 20)


def test_two_ctrl_c_at_once_end_a_command_whose_workers_hang(home, tmp_path):
    # In training it hangs in compiled code, and never lets go of the interpreter.
    (tmp_path / "hang.py").write_text(
        "import pathlib\n"
        "def hang(q):\n"
        "    if q.shape[1:3] != (3, 7):\n"
        "        pathlib.Path(__file__).with_name('hanging').touch()\n"
        "        sum(range(10**15))\n"
        "    return q.max(-1)\n"
    )
    process = start(
        home, tmp_path / "run", "--plugin", tmp_path / "hang.py", "--rule", "hang", "--workers", "2"
    )
    until((tmp_path / "hanging").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    for _ in range(2):
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.002)
    assert messages(process) == ["robot-nav: interrupted"]
    assert process.returncode == 130
    until(lambda: all(map(is_gone, children)), 20)


def messages(process):
    return [
        line for line in process.communicate(timeout=60)[1].splitlines() if not line.startswith("training")
    ]


def test_a_cluster_gives_the_local_result_though_a_worker_and_then_the_scheduler_die(
    home, unbroken, tmp_path, monkeypatch
):
    def dask(*arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [BIN / "dask", *arguments, *loopback],
            cwd=tmp_path,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        listing = tmp_path / "scheduler.json"
        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", listing)
        until(lambda: listing.exists() and listing.read_text().endswith("}"))
        address = json.loads(listing.read_text())["address"]
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        out = home / "cluster"
        process = start(home, out, "--scheduler", address)
        until(lambda: len(list(out.glob("populations/*.npz"))) == 2 or process.poll() is not None)
        assert process.poll() is None, process.communicate()[1]
        workers[0].kill()
        assert finish(process, out) == unbroken

        monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
        exec("def mine(q): return q.max(-1)", vars(module))
        with pytest.raises(UserError, match="No module named 'only_here'"):
            train.run(agent="dqn", rule=module.mine, seeds=1, scheduler=address, out=tmp_path / "unknown")

        process = start(home, out, "--scheduler", address, "--episodes", "1000")
        stack.callback(process.kill)
        next_save(out, process)
        scheduler.kill()
        assert messages(process) == [
            f"robot-nav: lost the Dask scheduler at {address}; the same command continues from here"
        ]
        assert process.returncode == 2
