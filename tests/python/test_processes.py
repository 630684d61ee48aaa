"""Forks, multiprocessing, and processes that are killed."""

import errno
import multiprocessing
import os
import random
import signal
import struct

import pinpool
from support import PAGE, PoolTest, errno_of, page_of, wait_until

ACCOUNTS = 8
BALANCE = struct.Struct("<q")
RECORD = struct.Struct("<BBq")


def transfer(accounts, journal, source, target, amount):
    for account, change in ((source, -amount), (target, amount)):
        (balance,) = BALANCE.unpack(accounts.pread(BALANCE.size, account * PAGE))
        accounts.pwrite(BALANCE.pack(balance + change), account * PAGE)
    journal.append(RECORD.pack(source, target, amount))


def make_transfers(directory, name):
    random.seed()
    with pinpool.connect(directory) as pool:
        accounts, journal = (pool.open(f"{name}.{part}", logged=True) for part in ("accounts", "journal"))
        while True:
            move = (*random.sample(range(ACCOUNTS), 2), random.randrange(100))
            pool.transact(transfer, accounts, journal, *move, durable=random.random() < 0.05)


class Processes(PoolTest):
    def end_child(self, check):
        status = 1
        try:
            status = 0 if check() else 1
        finally:
            os._exit(status)

    def test_a_child_can_neither_use_nor_disturb_what_it_inherits(self):
        def misuse():
            uses = (self.file.size, lambda: page.data, lambda: page.write(b"x", 0), lambda: next(stream))
            errors = {errno_of(use) for use in (*uses, lambda: transaction.__exit__(None, None, None))}
            page.release()
            self.pool.close()
            return errors == {errno.ECHILD} and self.connect().open(self.name).pread(PAGE, 3 * PAGE) == page_of(3)

        transaction = self.pool.transaction()
        with transaction, self.file.pin(0, exclusive=True) as page, self.file.stream() as stream:
            page.write(b"kept", 0)
            if (child := os.fork()) == 0:
                self.end_child(misuse)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
            with self.fails(errno.EAGAIN):
                self.other.pin(0, wait=False)
        self.assertEqual(self.other.pread(4, 0), b"kept")

    def test_a_childs_views_keep_their_bytes_when_the_parent_lets_go(self):
        views = [page.data[:] for page in self.file.stream()]
        readable, writable = os.pipe()
        if (child := os.fork()) == 0:
            self.pool.close()
            self.end_child(lambda: os.read(readable, 1) and views == [page_of(block) for block in range(4)])
        views.clear()
        self.file.evict()
        self.churn()
        os.write(writable, b"!")
        os.close(readable)
        os.close(writable)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_the_child_of_a_handler_leaves_the_parents_wait_alone(self):
        parent, held, statuses = os.getpid(), self.other.pin(0, exclusive=True), []

        def fork():
            if child := os.fork():
                statuses.append(os.waitpid(child, 0)[1])
                held.release()

        with self.during_the_wait(fork):
            error = errno_of(self.file.pwrite, b"once", 0)
        if os.getpid() != parent:
            self.end_child(lambda: error == errno.ECHILD)
        self.assertEqual((error, statuses, self.other.pread(4, 0)), (0, [0], b"once"))

    def test_eight_processes_keep_their_sum_while_some_are_killed(self):
        accounts, journal = (
            self.pool.open(f"{self.name}.{part}", create=True, logged=True) for part in ("accounts", "journal")
        )
        accounts.extend(ACCOUNTS)
        workers = []

        def start(method):
            workers.append(
                multiprocessing.get_context(method).Process(target=make_transfers, args=(self.directory, self.name))
            )
            workers[-1].start()

        def kill(worker):
            worker.kill()
            worker.join()
            workers.remove(worker)
            self.assertEqual(worker.exitcode, -signal.SIGKILL)

        def balances():
            return [BALANCE.unpack(accounts.pread(BALANCE.size, account * PAGE))[0] for account in range(ACCOUNTS)]

        self.addCleanup(lambda: [worker.kill() for worker in workers])
        for method in ["spawn"] + ["fork"] * 7:
            start(method)
        wait_until(lambda: self.pool.stats("backends")["backends"] == 3 + 8)
        for _ in range(int(os.environ.get("KILLS", "12"))):
            goal = journal.size() + 50 * RECORD.size
            wait_until(lambda goal=goal: journal.size() >= goal)
            kill(random.choice(workers))
            start("fork")
            self.assertEqual(sum(self.pool.transact(balances)), 0)
        while workers:
            kill(workers[0])

        expected = [0] * ACCOUNTS
        for source, target, amount in RECORD.iter_unpack(journal.raw().read()):
            expected[source] -= amount
            expected[target] += amount
        self.assertEqual(balances(), expected)
