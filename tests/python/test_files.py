"""Connecting, and the calls on files."""

import errno
import io
import json
import os
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy

import pinpool
from support import BUFFERS, PAGE, PoolTest, command, errno_of, page_of, pool_directory


class Connecting(PoolTest):
    def test_settings_start_a_pool_and_some_belong_to_the_connection(self):
        self.assertEqual(self.pool.stats("buffers"), {"buffers": BUFFERS})
        impatient = self.connect(lock_timeout="1ms").open(self.name)
        with self.file.pin(0, exclusive=True), self.fails(errno.ETIMEDOUT, self.name):
            impatient.pread(1, 0)
        with self.fails(errno.EINVAL, "lock_timeout"):
            self.connect(lock_timeout="soon")
        with pool_directory() as directory:
            with self.fails(errno.ECONNREFUSED):
                pinpool.connect(directory, start=False)
            with self.fails(errno.EINVAL, "shared_bufers"):
                pinpool.connect(Path(directory), shared_bufers=16)

    def test_a_pool_that_has_stopped(self):
        with pool_directory() as directory, pinpool.connect(directory, shared_buffers=16, io_direct=False) as pool:
            file = pool.open("file", create=True)
            file.pwrite(page_of(0), 0)
            view = file.pin(0).data[:]
            self.assertEqual(command("stop", "-D", directory, "--mode=fast").returncode, 0)
            with self.fails(errno.ESHUTDOWN):
                file.size()
            self.assertEqual(view, page_of(0))

    def test_stats(self):
        before = self.pool.stats()
        self.file.pread(1, 0)
        self.assertEqual(self.pool.stats()["own_hits"], before["own_hits"] + 1)
        self.assertEqual(before["backends"], 3)
        with self.fails(errno.EINVAL, "nonsense"):
            self.pool.stats("nonsense")

    def test_stats_has_every_figure_that_the_command_shows(self):
        shown = json.loads(command("stats", "-D", self.directory, "--json").stdout)
        own = {f"own_{name}" for name in shown if errno_of(self.pool.stats, f"own_{name}") == 0}
        self.assertEqual(set(self.pool.stats()), set(shown) | own)

    def test_handles_cannot_be_pickled_or_made_by_hand(self):
        for thing in (self.pool, self.file, self.file.pin(0), self.file.stream(), self.pool.transaction()):
            self.assertRaises(TypeError, pickle.dumps, thing)
        for kind in (pinpool.File, pinpool.Page, pinpool.Stream, pinpool.Transaction):
            self.assertRaises(TypeError, kind)
            self.assertRaises(TypeError, object.__new__, kind)


class Files(PoolTest):
    def test_reads_and_writes_are_as_those_of_os(self):
        fd = os.open(f"{self.directory}/twin", os.O_RDWR | os.O_CREAT)
        self.addCleanup(os.close, fd)
        file = self.pool.open("ours", create=True)
        for data, offset in ((b"abc", 0), (bytearray(b"x" * 9000), 8000), (numpy.arange(5), 30000), (b"", 99999)):
            self.assertEqual(file.pwrite(data, offset), os.pwrite(fd, data, offset))
        for length, offset in ((0, 0), (3, 1), (1 << 20, 0), (100, 30000), (5, 1 << 50)):
            self.assertEqual(file.pread(length, offset), os.pread(fd, length, offset))
        self.assertEqual(file.size(), os.fstat(fd).st_size)

    def test_bad_arguments(self):
        for length, offset in ((-1, 0), (1, -1)):
            with self.fails(errno.EINVAL):
                self.file.pread(length, offset)
        self.assertRaises(OverflowError, self.file.pread, 1, 1 << 64)
        self.assertRaises(OverflowError, self.file.pread, (1 << 63) - 1, 0)
        self.assertRaises(TypeError, self.file.pread, 1.0, 0)
        self.assertRaises(TypeError, self.file.pread, 1)
        self.assertRaises(TypeError, self.file.pwrite, "text", 0)
        self.assertRaises(TypeError, self.file.pread_into, b"read-only", 0)
        self.assertRaises(ValueError, self.pool.open, "a\0b")
        with self.fails(errno.EFBIG):
            self.file.extend(1 << 32)

    def test_errors_have_the_errno_and_the_message(self):
        with self.assertRaisesRegex(FileNotFoundError, "absent"):
            self.pool.open(b"absent\xff")
        with self.fails(errno.EXDEV):
            self.pool.open("../outside", create=True)
        with self.fails(errno.EROFS, "is open read-only"):
            self.pool.open(self.name, readonly=True).pwrite(b"x", 0)
        with self.fails(errno.ERANGE, self.name):
            self.file.pin(4)

    def test_sizes_and_names(self):
        self.assertEqual(self.file.append(b"tail"), 4 * PAGE)
        self.assertEqual(self.file.extend(2), 5)
        self.file.truncate(10)
        for step in (self.file.flush, self.file.sync, self.file.evict, self.pool.checkpoint):
            step()
        self.file.close()
        self.other.close()
        self.pool.rename(self.name, Path("renamed"))
        self.assertEqual(Path(self.directory, "renamed").read_bytes(), page_of(0)[:10])
        self.pool.unlink("renamed")
        self.assertFalse(Path(self.directory, "renamed").exists())

    def test_raw_is_a_file_object(self):
        with self.file.raw() as raw:
            self.assertIsInstance(raw, io.RawIOBase)
            self.assertEqual(raw.seek(-2, io.SEEK_END), 4 * PAGE - 2)
            self.assertEqual(raw.write(b"abcd"), 4)
            raw.seek(-3, io.SEEK_CUR)
            self.assertEqual((raw.read(), raw.read(1), raw.tell()), (b"bcd", b"", 4 * PAGE + 2))
            with self.fails(errno.EINVAL):
                raw.seek(-1)
        self.assertRaises(ValueError, raw.read)
        self.assertEqual(io.BufferedReader(self.file.raw()).read(PAGE + 1), page_of(0) + page_of(1)[:1])

    def test_archives_and_arrays_go_through_the_pool(self):
        zipped, tarred, saved = (self.pool.open(name, create=True) for name in ("zip", "tar", "npy"))
        data = os.urandom(30000)
        with zipfile.ZipFile(zipped.raw(), "w") as archive:
            archive.writestr("member", data)
        self.assertEqual(zipfile.ZipFile(zipped.raw()).read("member"), data)
        member = tarfile.TarInfo("member")
        member.size = len(data)
        with tarfile.open(fileobj=tarred.raw(), mode="w") as archive:
            archive.addfile(member, io.BytesIO(data))
        self.assertEqual(tarfile.open(fileobj=tarred.raw()).extractfile("member").read(), data)
        numpy.save(saved.raw(), numpy.arange(5000))
        self.assertEqual(list(numpy.load(saved.raw())), list(range(5000)))
