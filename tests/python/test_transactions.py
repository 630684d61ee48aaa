"""Transactions, and who may use a connection during one."""

import contextvars
import errno
import threading
from concurrent.futures import ThreadPoolExecutor

from support import PAGE, PATIENCE, PoolTest, errno_of, page_of


class Transactions(PoolTest):
    def change(self):
        self.file.pwrite(b"one", 0)
        self.file.append(b"two")
        with self.file.pin(1, exclusive=True) as page:
            page.write(b"three", 0)

    def seen(self):
        return self.other.pread(3, 0), self.other.pread(3, 4 * PAGE), self.other.pread(5, PAGE)

    def test_a_block_commits_and_an_exception_rolls_back(self):
        before = self.seen()
        with self.assertRaises(KeyError), self.pool.transaction():
            self.change()
            raise KeyError
        self.assertEqual(self.seen(), before)
        with self.pool.transaction():
            self.change()
            self.file.close()
        self.assertEqual(self.seen(), (b"one", b"two", b"three"))
        self.other.close()
        self.pool.unlink(self.name)

    def test_closing_rolls_back_even_while_a_view_keeps_the_backend(self):
        before = self.seen()
        view = self.file.pin(3).data[:]
        with self.fails(errno.EBADF), self.pool.transaction():
            self.change()
            self.pool.close()
            self.assertEqual(self.seen(), before)
        self.assertEqual(view, page_of(3))

    def test_durable_waits_for_the_log(self):
        file = self.pool.open("logged", create=True, logged=True)
        before = self.pool.stats("wal_commits")["wal_commits"]
        self.assertEqual(self.pool.transact(file.pwrite, b"abc", 0, durable=True), 3)
        self.assertEqual(self.pool.stats("wal_commits")["wal_commits"], before + 1)
        file.pwrite(b"def", 0)
        self.pool.wait_durable()
        self.assertEqual(self.pool.stats("wal_commits")["wal_commits"], before + 2)
        with self.assertRaisesRegex(OSError, "PP_REMOTE needs"):
            self.pool.wait_durable(remote=True)

    def test_pins_and_streams_keep_their_locks(self):
        with self.pool.transaction():
            self.file.pin(0).release()
            list(self.file.stream([1]))
            locks = [errno_of(self.other.pin, block, exclusive=True, wait=False) for block in range(3)]
        self.assertEqual(locks, [errno.EAGAIN, errno.EAGAIN, 0])

    def test_a_second_one_is_refused_and_leaves_the_first_alone(self):
        with self.pool.transaction():
            self.change()
            with self.fails(errno.EBUSY), self.pool.transaction():
                pass
        self.assertEqual(self.seen(), (b"one", b"two", b"three"))

    def test_another_caller_can_neither_join_one_nor_have_its_page_changed(self):
        threads = self.enterContext(ThreadPoolExecutor(1))
        for elsewhere in (contextvars.copy_context().run, lambda *call: threads.submit(*call).result()):
            with self.pool.transaction():
                self.assertEqual(elsewhere(errno_of, self.file.pwrite, b"x", 0), errno.EBUSY)
                self.assertEqual(self.file.pread(PAGE, 0), page_of(0))
            with elsewhere(self.file.pin, 0), self.fails(errno.EBUSY, "has a page"):
                self.pool.transact(self.change)
            with self.file.pin(0):
                self.pool.transact(self.file.size)

    def test_transact_retries_the_loser_of_a_deadlock(self):
        both_hold_one = threading.Barrier(2, timeout=PATIENCE)
        tries = []

        def cross(file, first):
            tries.append(first)
            file.pwrite(b"%d" % first, first * PAGE)
            if tries.count(first) == 1:
                both_hold_one.wait()
            file.pwrite(b"%d" % first, (1 - first) * PAGE)
            return first

        with ThreadPoolExecutor(1) as threads:
            theirs = threads.submit(self.other_pool.transact, cross, self.other, 1)
            self.assertEqual((self.pool.transact(cross, self.file, 0), theirs.result()), (0, 1))
        self.assertGreater(len(tries), 2)
        self.assertEqual(self.file.pread(1, 0), self.file.pread(1, PAGE))

    def test_transact_retries_nothing_else(self):
        def fail():
            raise OSError(errno.EDEADLK, "not the pool's")

        async def later():
            pass

        with self.fails(errno.EDEADLK):
            self.pool.transact(fail)
        coroutine = later()
        self.assertRaises(TypeError, self.pool.transact, lambda: coroutine)
        coroutine.close()
