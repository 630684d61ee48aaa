"""What the tests share. PINPOOL_PROGRAM names the command, and PINPOOL_SOURCE the checkout."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest

import pinpool

PAGE = 8192
BUFFERS = 64
PATIENCE = 60


def command(*arguments):
    return subprocess.run([os.environ["PINPOOL_PROGRAM"], *arguments], capture_output=True, text=True)


@contextlib.contextmanager
def pool_directory():
    with tempfile.TemporaryDirectory(prefix="pinpool-python.") as parent:
        try:
            yield f"{parent}/data"
        finally:
            command("stop", "-D", f"{parent}/data")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def page_of(block):
    return bytes([block % 255 + 1]) * PAGE


def errno_of(function, *args, **keywords):
    try:
        function(*args, **keywords)
    except OSError as error:
        return error.errno
    return 0


class PoolTest(unittest.TestCase):
    """Each test has two connections to a small pool, and through each a new file of four pages."""

    @classmethod
    def setUpClass(cls):
        cls.directory = cls.enterClassContext(pool_directory())
        cls.watcher = cls.enterClassContext(pinpool.connect(cls.directory, shared_buffers=BUFFERS))

    def setUp(self):
        self.addCleanup(self.check_nothing_is_held)
        self.name = self._testMethodName
        self.pool, self.other_pool = self.connect(), self.connect()
        self.file = self.filled(self.name, 4)
        self.other = self.other_pool.open(self.name)

    def check_nothing_is_held(self):
        wait_until(lambda: self.watcher.stats("pinned_buffers", "backends") == {"pinned_buffers": 0, "backends": 1})

    def connect(self, **settings):
        return self.enterContext(pinpool.connect(self.directory, start=False, **settings))

    def filled(self, name, pages):
        file = self.pool.open(name, create=True)
        file.pwrite(b"".join(map(page_of, range(pages))), 0)
        return file

    def pinned(self):
        return self.watcher.stats("pinned_buffers")["pinned_buffers"]

    def churn(self):
        """Puts other bytes in every buffer that is not pinned."""
        with self.watcher.open("churn", create=True) as file:
            for _ in range(4):
                file.pwrite(b"\xee" * PAGE * 2 * BUFFERS, 0)

    @contextlib.contextmanager
    def fails(self, number, text=""):
        with self.assertRaises(OSError) as caught:
            yield
        self.assertEqual(errno.errorcode[caught.exception.errno], errno.errorcode[number], caught.exception)
        self.assertIn(text, caught.exception.strerror)

    @contextlib.contextmanager
    def during_the_wait(self, action):
        """Runs the action once, in a signal handler, when the main thread is inside a call on self.pool."""

        def handler(number, frame):
            if errno_of(self.pool.stats, "hits") == errno.EBUSY:
                action()
            else:
                signal.setitimer(signal.ITIMER_REAL, 0.005)

        previous = signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    def run_program(self, source):
        prelude = f"import pinpool\npool = pinpool.connect({self.directory!r})\nfile = pool.open({self.name!r})\n"
        result = subprocess.run(
            [sys.executable, "-X", "dev", "-c", prelude + source], capture_output=True, text=True, timeout=PATIENCE
        )
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout
