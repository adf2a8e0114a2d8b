"""What the probe sees of real waits, and of loops made of them."""

import asyncio
import contextlib
import ctypes
import itertools
import select
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
import urllib3

from otel_tune.model.evidence import Signal
from otel_tune.probe import loops
from otel_tune.probe.stacks import Position
from otel_tune.probe.syscalls import current_syscall
from tests.probe.test_activity import advances_by, comes_to, is_still, progress, running
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]


def poll(end, timeout):
    poller = select.poll()
    poller.register(end, select.POLLIN)
    poller.poll(timeout and timeout * 1000)


def epoll(end, timeout):
    with selectors.EpollSelector() as selector:
        selector.register(end, selectors.EVENT_READ)
        selector.select(timeout)


def receive(end, timeout):
    end.settimeout(timeout)
    end.recv(1)


def receive_with_the_kernels_timeout(end, timeout):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes((ctypes.c_long * 2)(timeout or 0)))
    end.recv(1)


@pytest.mark.parametrize("timeout", [None, 500])
@pytest.mark.parametrize(
    "wait",
    [
        poll,
        epoll,
        receive,
        receive_with_the_kernels_timeout,
        lambda end, timeout: select.select([end], [], [], timeout),
    ],
)
def test_a_wait_on_a_socket_shows_its_timeout_and_the_socket(wait, timeout):
    ours, theirs = socket.socketpair()
    thread = threading.Thread(target=wait, args=(ours, timeout))
    with ours, theirs:
        thread.start()
        try:
            wait_until(lambda: getattr(current_syscall(thread.native_id), "sockets", ()), "a wait")
            call = current_syscall(thread.native_id)
        finally:
            theirs.send(b"x")
            thread.join()
        assert call.sockets == (ours.fileno(),)
    assert (call.has_timeout, call.timeout) == (bool(timeout), pytest.approx(timeout, abs=1))


def still_since(meter):
    return (now := time.monotonic()) - progress(meter, now).still_for


def wait_seen(meter, condition):
    """The thread's wait, once it has stood still for some samples and `condition` holds of it."""

    def holds(now):
        seen = progress(meter, now)
        return seen.still_for > 0 and seen.wait and condition(seen.wait)

    assert comes_to(meter, holds, times=5)
    return progress(meter, time.monotonic()).wait


def test_one_long_wait_has_a_deadline_and_does_not_repeat():
    with running(lambda done: done.wait(500)) as meter:
        wait = wait_seen(meter, lambda wait: wait.seconds_left)
    assert (wait.has_timeout, wait.repeats) == (True, 0)
    assert 400 < wait.seconds_left < 500


def test_a_signal_that_wakes_a_hung_thread_is_no_progress():
    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        with running(lambda done: done.wait()) as meter:
            assert is_still(meter, times=10)
            since = still_since(meter)
            signal.pthread_kill(meter.thread.ident, signal.SIGUSR1)
            assert wait_seen(meter, lambda wait: wait.repeats)
            assert still_since(meter) == pytest.approx(since, abs=0.002)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_long_sleep_is_a_wait_with_a_deadline():
    thread = threading.Thread(target=time.sleep, args=(500,), daemon=True)
    thread.start()
    wait_until(lambda: getattr(current_syscall(thread.native_id), "is_sleep", False), "a sleep")
    assert 400 < current_syscall(thread.native_id).timeout <= 500


def test_waiting_for_a_child_with_a_timeout_is_one_wait():
    child = subprocess.Popen(["sleep", "500"])
    with child, running(lambda _: child.wait(500)) as meter:
        try:
            assert is_still(meter, times=8)
            assert wait_seen(meter, lambda wait: wait.has_timeout).repeats < 3
        finally:
            child.kill()


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_call_with_a_timeout_that_its_library_waits_out_in_slices_is_one_wait(
    tmp_path, in_a_loop
):
    def once(_):
        filelock.FileLock(tmp_path / "lock").acquire(timeout=500)

    def for_ever(done):
        while not done.is_set():
            filelock.FileLock(tmp_path / "lock").acquire(timeout=500)

    holder = filelock.FileLock(tmp_path / "lock")
    holder.acquire()
    with running(for_ever if in_a_loop else once) as meter:
        try:
            assert is_still(meter, times=8)
            wait = wait_seen(meter, lambda wait: wait.has_timeout)
        finally:
            holder.release()
    assert (wait.repeats >= 3) is in_a_loop


def test_the_deadline_of_the_pool_thread_that_it_waits_for_is_seen():
    def through_a_pool(done):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(done.wait, 500).result()

    with running(through_a_pool) as meter:
        assert wait_seen(meter, lambda wait: wait.has_timeout is False)
        assert any(wait.has_timeout for wait in meter.waits(time.monotonic())[1])


def with_while(done):
    while not done.is_set():
        time.sleep(0.02)
        time.sleep(0.03)


def with_count(done):
    for _ in itertools.count():
        if done.wait(0.02):
            return


def with_recursion(done):
    return done.wait(0.1) or with_recursion(done)


def in_c(done):
    any(map(done.wait, itertools.repeat(0.02)))


def with_asyncio(done):
    async def main():
        while not done.is_set():
            await asyncio.sleep(0.02)

    asyncio.run(main())


def with_commands(done):
    while not done.is_set():
        subprocess.run(["sleep", "0.2"])


def over_batches(done):
    for _ in iter(done.is_set, True):
        time.sleep(0.02)


@pytest.mark.parametrize(
    "body",
    [with_while, with_count, with_recursion, in_c, with_asyncio, with_commands, over_batches],
)
def test_a_loop_that_only_waits_is_still_however_it_is_written(body):
    with running(body) as meter:
        wait = wait_seen(meter, lambda wait: wait.repeats >= 3)
    assert wait.in_for_loop is (body is over_batches)


@pytest.fixture
def server():
    """In a process of its own, so that its threads are not the trial's. Paths are statuses."""
    source = """if True:
        import http.server, time
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                time.sleep(0.06)
                self.send_response(int(self.path[1:]))
                self.end_headers()
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_address[1], flush=True)
        server.serve_forever()"""
    command = [sys.executable, "-c", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


@pytest.fixture
def no_children(monkeypatch):
    monkeypatch.setattr("otel_tune.probe.activity._children", dict)


def test_a_librarys_retries_are_no_progress_although_each_is_answered(server, no_children):
    def registers(done):
        class UntilDone(urllib3.Retry):
            def is_exhausted(self):
                return done.is_set()

        retry = UntilDone(None, status_forcelist=[503], backoff_factor=1, backoff_max=0.12)
        for _ in range(1):
            with contextlib.suppress(urllib3.exceptions.MaxRetryError):
                urllib3.request("GET", f"{server}/503", retries=retry, timeout=50)

    with running(registers) as meter:
        assert not wait_seen(meter, lambda wait: wait.repeats >= 10).in_for_loop


def test_calls_that_are_answered_are_progress(server, no_children):
    def asks(done):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while not done.is_set():
            opener.open(f"{server}/200", timeout=50).close()

    with running(asks) as meter:
        assert advances_by(meter, Signal.ANSWERED_ON_SOCKET, times=2)


@pytest.mark.parametrize("arrives", [True, False])
def test_short_timeouts_on_a_socket_are_progress_only_if_bytes_arrive(arrives):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname())
        ours, _ = listener.accept()

    def reads(done):
        ours.settimeout(0.02)
        while not done.is_set():
            with contextlib.suppress(TimeoutError):
                ours.recv(100)

    def feeds(done):
        while not done.wait(0.01):
            theirs.send(b"x" * arrives)

    with ours, theirs, running(reads, feeds) as meter:
        if arrives:
            assert advances_by(meter, Signal.ANSWERED_ON_SOCKET)
        else:
            assert wait_seen(meter, lambda wait: wait.repeats >= 3)


def test_a_file_named_like_a_client_is_not_the_network():
    names = {}
    source = "def poll(done):\n while not done.wait(0): sleep(0.01)"
    exec(compile(source, "/app/tracker_client.py", "exec"), {"sleep": time.sleep}, names)
    with running(names["poll"]) as meter:
        assert wait_seen(meter, lambda wait: wait.repeats >= 3)


def test_generated_code_is_not_kept_for_ever():
    for number in range(2 * loops.MAX_CACHED_FUNCTIONS):
        loops.users_loops((Position(compile(f"x = {number}", "made.py", "exec"), 1, 0),))
    assert 0 < len(loops._jumps_by_code) <= loops.MAX_CACHED_FUNCTIONS
