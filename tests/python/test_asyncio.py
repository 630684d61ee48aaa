"""Calls that wait through the event descriptor."""

import asyncio
import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from support import BUFFERS, PAGE, PATIENCE, PoolTest, page_of


def in_a_loop(test):
    return lambda self: asyncio.run(asyncio.wait_for(test(self), PATIENCE))


async def waiting(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    assert not task.done()
    return task


class Asyncio(PoolTest):
    @in_a_loop
    async def test_reads_give_what_pread_gives(self):
        file = self.filled("long", 3 * BUFFERS)
        file.append(b"tail")
        file.evict()
        pages = await asyncio.gather(*(file.pread_async(PAGE, block * PAGE) for block in range(3 * BUFFERS)))
        self.assertEqual(pages, [page_of(block) for block in range(3 * BUFFERS)])
        for span in ((0, 0), (10, PAGE - 5), (1 << 22, 7), (99, file.size() - 2), (1, file.size()), (1, 1 << 62)):
            self.assertEqual(await file.pread_async(*span), file.pread(*span))
        with self.fails(errno.EINVAL):
            await file.pread_async(1, -1)

    @in_a_loop
    async def test_the_loop_runs_while_a_lock_is_awaited_and_a_cancel_leaks_nothing(self):
        descriptors = None
        for _ in range(2):
            with self.other.pin(0, exclusive=True) as page:
                cancelled, kept = [await waiting(self.file.pread_async(3, 0)) for _ in range(2)]
                cancelled.cancel()
                page.write(b"new", 0)
            self.assertEqual(await kept, b"new")
            self.assertTrue(cancelled.cancelled())
            descriptors = descriptors or os.listdir("/proc/self/fd")
        self.assertEqual((os.listdir("/proc/self/fd"), self.pinned()), (descriptors, 0))

    @in_a_loop
    async def test_a_transaction_belongs_to_its_task(self):
        async def intrude():
            self.file.pwrite(b"theirs", 0)

        with self.pool.transaction():
            self.file.pwrite(b"mine", 0)
            for intruder in (intrude(), self.file.pread_async(4, 0)):
                with self.fails(errno.EBUSY, "another thread or task"):
                    await asyncio.create_task(intruder)
            self.assertEqual(await self.file.pread_async(4, 0), b"mine")
            self.assertEqual(await self.file.pread_async(4, PAGE), page_of(1)[:4])
            with self.fails(errno.EAGAIN):
                self.other.pin(1, exclusive=True, wait=False)

    @in_a_loop
    async def test_a_transaction_awaits_the_end_of_a_file_and_a_cancel_rolls_it_back(self):
        async def transaction():
            with self.pool.transaction():
                self.file.pwrite(b"mine", 0)
                return await self.file.pread_async(9, 4 * PAGE)

        with self.other_pool.transaction():
            self.other.append(b"tail")
            task = await waiting(transaction())
            task.cancel()
            await asyncio.wait([task])
            self.assertEqual(self.other.pin(0, wait=False).data[:], page_of(0))
        with self.other_pool.transaction():
            self.other.append(b"more")
            task = await waiting(transaction())
        self.assertEqual((await task, self.file.pread(4, 0)), (b"tailmore", b"mine"))

    @in_a_loop
    async def test_closing_ends_a_wait(self):
        with self.other.pin(0, exclusive=True):
            task = await waiting(self.file.pread_async(1, 0))
            self.pool.close()
            with self.fails(errno.EBADF):
                await task

    @in_a_loop
    async def test_waiting_for_the_log(self):
        self.pool.open("logged", create=True, logged=True).pwrite(b"x", 0)
        await self.pool.wait_durable_async()
        self.assertEqual(self.pool.stats("wal_commits"), {"wal_commits": 1})

    def test_the_loops_of_two_threads_share_a_connection(self):
        all_wait = threading.Barrier(3, timeout=PATIENCE)

        async def read():
            task = await waiting(self.file.pread_async(PAGE, 0))
            all_wait.wait()
            return await asyncio.wait_for(task, PATIENCE)

        with ThreadPoolExecutor(2) as threads:
            with self.other.pin(0, exclusive=True):
                reads = [threads.submit(asyncio.run, read()) for _ in range(2)]
                all_wait.wait()
            self.assertEqual([read.result() for read in reads], [page_of(0)] * 2)
