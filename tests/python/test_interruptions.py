"""Threads, signal handlers, finalizers, and the end of the interpreter."""

import errno
import gc
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from support import PAGE, PATIENCE, PoolTest, errno_of, page_of


class Signals(PoolTest):
    def test_ctrl_c_ends_each_kind_of_wait(self):
        waits = [
            lambda: self.file.pread(1, 0),
            lambda: self.file.pwrite(b"x", 0),
            lambda: self.file.append(b"x"),
            lambda: self.file.pin(0),
            lambda: next(self.file.stream()),
            lambda: self.pool.transact(self.file.size),
        ]
        with self.other_pool.transaction():
            self.other.pwrite(b"held", 0)
            self.other.append(b"held")
            for wait in waits:
                with self.assertRaises(KeyboardInterrupt):
                    with self.during_the_wait(lambda: signal.raise_signal(signal.SIGINT)):
                        wait()
        self.assertEqual((self.file.pread(4, 0), self.file.size(), self.pinned()), (b"held", 4 * PAGE + 4, 0))

    def test_a_handler_that_returns_does_not_spoil_a_transaction(self):
        with self.during_the_wait(self.other.pin(0).release), self.pool.transaction():
            self.file.pwrite(b"done", 0)
        self.assertEqual(self.other.pread(4, 0), b"done")

    def test_a_handler_that_raises_as_the_lock_comes_leaks_nothing(self):
        held = self.other.pin(0, exclusive=True)
        with self.assertRaises(ZeroDivisionError), self.during_the_wait(lambda: (held.release(), 1 / 0)):
            self.file.pin(0)
        self.assertEqual(self.pinned(), 0)
        with self.during_the_wait(self.other.pin(0, exclusive=True).release):
            self.assertEqual(self.file.pread(PAGE, 0), page_of(0))

    def test_a_handler_may_close_what_is_being_waited_on(self):
        held = self.other.pin(0, exclusive=True)
        with self.fails(errno.EBADF), self.during_the_wait(lambda: (self.file.close(), held.release())):
            self.file.pin(0)
        file = self.pool.open(self.name)
        with self.other.pin(0, exclusive=True), self.fails(errno.EBADF), self.during_the_wait(self.pool.close):
            file.pread(1, 0)


class Threads(PoolTest):
    def test_a_wait_lets_other_threads_run_and_queue(self):
        held, results = self.other.pin(0, exclusive=True), []
        queued = threading.Thread(target=lambda: results.append(self.file.size()))
        with self.during_the_wait(lambda: (queued.start(), threading.Timer(0.03, held.release).start())):
            self.assertEqual(self.file.pread(PAGE, 0), page_of(0))
        queued.join()
        self.assertEqual(results, [4 * PAGE])

    def test_another_thread_ends_a_wait_by_closing(self):
        closer = threading.Timer(0.01, self.pool.close)
        with self.other.pin(0, exclusive=True), self.fails(errno.EBADF), self.during_the_wait(closer.start):
            self.file.pread(1, 0)

    def test_closing_ends_a_wait_that_has_only_just_let_go_of_the_gil(self):
        def read(file, started):
            started.append(True)
            return errno_of(file.pread, 1, 0)

        # A thread that lets go of the GIL while we are asking for it stands still until we have it.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(1) as threads, self.other.pin(0, exclusive=True):
            for _ in range(50):
                pool, started = self.connect(), []
                reading = threads.submit(read, pool.open(self.name), started)
                while not started:
                    pass
                pool.close()
                self.assertEqual(reading.result(PATIENCE), errno.EBADF)

    def test_many_threads_and_finalizers_on_one_connection(self):
        file, shared = self.filled("long", 100), [None]

        class Meddler:
            def __del__(self):
                errno_of(file.size)
                shared[0] and shared[0].release()

        def step(block):
            meddler = Meddler()
            meddler.cycle = meddler
            del meddler
            if block % 3 == 0:
                self.pool.transact(file.pwrite, page_of(block), block * PAGE)
            elif block % 3 == 1:
                assert file.pread(PAGE, block * PAGE) == page_of(block)
            else:
                for page in file.stream([block, block]):
                    shared[0] = page
                    assert page.data[:].tobytes() == page_of(block)
            return 1

        def work(seed):
            done = 0
            for block in random.Random(seed).choices(range(100), k=300):
                try:
                    done += step(block)
                except OSError as error:
                    self.assertIn(error.errno, (errno.EBUSY, errno.EBADF))
                except ValueError as error:
                    self.assertIn("released", str(error))
            return done

        self.addCleanup(gc.collect)
        self.addCleanup(gc.set_threshold, *gc.get_threshold())
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        gc.set_threshold(7)
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(4) as threads:
            self.assertGreater(sum(threads.map(work, range(4))), 0)
        self.assertEqual(self.pinned(), 0)


class Callbacks(PoolTest):
    def test_an_argument_may_close_everything_as_it_is_converted(self):
        class Closer:
            def __index__(self):
                pool.close()
                return 0

        uses = [
            lambda: file.pread(1, Closer()),
            lambda: file.pwrite(page.data, Closer()),
            lambda: file.pin(Closer()),
            lambda: file.stream([Closer()]),
            lambda: file.truncate(Closer()),
            lambda: page.write(b"x", Closer()),
        ]
        for use in uses:
            pool = self.connect()
            file = pool.open(self.name)
            page = file.pin(1, exclusive=True)
            with self.fails(errno.EBADF):
                use()
        self.assertEqual(self.file.pread(2 * PAGE, 0), page_of(0) + page_of(1))

    def test_exit_with_everything_open_rolls_back(self):
        self.run_program("""
view = file.pin(2).data[:]
stream = file.stream()
next(stream)
transaction = pool.transaction()
transaction.__enter__()
file.pwrite(b"lost", 8192)
""")
        self.assertEqual(self.file.pread(PAGE, PAGE), page_of(1))

    def test_exit_while_a_daemon_thread_waits(self):
        with self.file.pin(0, exclusive=True):
            self.run_program("""
import sys, threading, types
class Late:
    def __del__(self, file=file, pool=pool):
        try:
            file.size()
        except OSError:
            pass
        pool.close()
sys.modules["late"] = types.ModuleType("late")
sys.modules["late"].late = Late()
sys.setswitchinterval(100)  # the thread runs until its call lets go of the GIL
threading.Thread(target=file.pread, args=(1, 0), daemon=True).start()
""")
