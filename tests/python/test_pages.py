"""Pages, streams, and views that outlive them."""

import ctypes
import errno
import gc
import itertools

import numpy

import pinpool
from support import BUFFERS, PAGE, PoolTest, page_of


class Pages(PoolTest):
    def test_data_is_the_pools_own_memory_and_read_only(self):
        with self.file.pin(1, exclusive=True) as page:
            view = page.data
            self.assertEqual((page.block, view), (1, page_of(1)))
            page.write(b"new", 5)
            self.assertEqual(view[5:8], b"new")
            self.assertRaises(TypeError, view.__setitem__, 0, 0)
            self.assertRaises(TypeError, ctypes.c_char.from_buffer, view.obj)
            self.assertRaises(ValueError, numpy.frombuffer(view, "u1").setflags, write=True)
            view.release()
            self.assertEqual(page.data[5:8], b"new")
        self.assertEqual(self.other.pread(3, PAGE + 5), b"new")

    def test_edits_that_are_refused(self):
        with self.file.pin(0) as page, self.fails(errno.EINVAL, "exclusive"):
            page.write(b"x", 0)
        with self.file.pin(0, exclusive=True) as page, self.fails(errno.EINVAL, "past the end"):
            page.write(b"xx", PAGE - 1)
        with self.fails(errno.EBADF, "released"):
            page.write(b"x", 0)
        self.assertEqual(self.other.pread(PAGE, 0), page_of(0))

    def test_a_page_is_locked_until_released_or_collected(self):
        for let_go in (lambda pages: pages[0].release(), list.clear):
            pages = [self.file.pin(0)]
            with self.fails(errno.EAGAIN):
                self.other.pin(0, exclusive=True, wait=False)
            let_go(pages)
            self.assertEqual(self.pinned(), 0)

    def test_a_stream_releases_each_page_at_the_next_step(self):
        file = self.filled("long", 3 * BUFFERS)
        pages = []
        for block, page in enumerate(file.stream(bulk=True)):
            self.assertEqual((page.block, page.data.tobytes()), (block, page_of(block)))
            pages.append(page)
        self.assertEqual((len(pages), self.pinned()), (3 * BUFFERS, 0))
        for page in file.stream([9, 3, 7], exclusive=True):
            if page.block == 3:
                break
        self.assertEqual((page.block, self.pinned()), (3, 0))
        with self.fails(errno.ERANGE):
            list(file.stream([0, 9999]))
        self.assertRaises(TypeError, file.stream, [0, "one"])

    def test_closing_a_file_ends_its_pages_and_streams(self):
        page, stream = self.file.pin(0), self.file.stream()
        next(stream)
        self.file.close()
        self.assertEqual(self.pinned(), 0)
        for use in (lambda: page.data, lambda: next(stream), self.file.size):
            with self.fails(errno.EBADF):
                use()


class Views(PoolTest):
    def test_the_view_itself_raises_once_its_page_is_released(self):
        with self.file.pin(0) as page:
            view = page.data
        self.assertRaises(ValueError, bytes, view)
        del view
        self.assertEqual(self.pinned(), 0)

    def test_a_page_that_is_only_dropped_stays_locked_for_its_views(self):
        for let_go in (list.clear, lambda views: self.file.close()):
            views = [self.file.pin(0).data]
            self.assertEqual(views, [page_of(0)])
            with self.fails(errno.EAGAIN):
                self.other.pin(0, exclusive=True, wait=False)
            let_go(views)
            self.other.pin(0, exclusive=True, wait=False).release()

    def test_whatever_was_made_from_a_view_keeps_its_page_but_no_lock(self):
        makers = [
            lambda data: data[:],
            lambda data: data.cast("I"),
            lambda data: numpy.frombuffer(data, "u1"),
            lambda data: numpy.ndarray(PAGE, "u1", buffer=data),
        ]
        views = [make(page.data) for make, page in zip(makers, self.file.stream(), strict=True)]
        self.other.pin(0, exclusive=True, wait=False).release()
        self.pool.close()
        self.churn()
        self.assertEqual([view.tobytes() for view in views], [page_of(block) for block in range(4)])
        self.assertEqual(self.pinned(), 4)

    def test_a_pointer_is_good_while_the_memoryview_lives(self):
        with self.file.pin(0) as page:
            view = page.data
            address = numpy.frombuffer(view, "u1").ctypes.data
        self.churn()
        self.assertEqual(ctypes.string_at(address, PAGE), page_of(0))
        del view

    def test_a_file_is_closed_when_its_last_view_goes(self):
        view = self.file.pin(0).data[:]
        self.file.close()
        self.other.close()
        with self.fails(errno.EBUSY):
            self.pool.unlink(self.name)
        del view
        self.pool.unlink(self.name)

    def test_keeping_too_many_raises(self):
        file = self.filled("long", 2 * BUFFERS)
        with self.fails(errno.ENOBUFS):
            [page.data[:] for page in file.stream()]

    def test_closing_and_collecting_in_any_order(self):
        for closes, order in zip(itertools.cycle((False, True, True)), itertools.permutations(range(5))):
            pool = pinpool.connect(self.directory)
            file = pool.open(self.name)
            stream = file.stream([2, 3])
            page = next(stream)
            things = [pool, file, stream, page, page.data[:]]
            del pool, file, stream, page
            for index in order:
                if closes:
                    getattr(things[index], "close" if index < 3 else "release")()
                things[index] = None
                self.assertTrue(things[4] is None or things[4][0] == 3)
            self.assertEqual(self.pinned(), 0)

    def test_a_cycle_of_everything_is_collected(self):
        pool = pinpool.connect(self.directory)
        file = pool.open(self.name)
        page, transaction = file.pin(0), pool.transaction()
        transaction.__enter__()
        file.pwrite(b"lost", PAGE)
        pool.cycle = [file, page, page.data, file.stream(), transaction, file.raw()]
        del pool, file, page, transaction
        gc.collect()
        self.assertEqual(self.pinned(), 0)
        self.assertEqual(self.other.pread(PAGE, PAGE), page_of(1))
