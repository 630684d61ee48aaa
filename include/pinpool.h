/*
 * pinpool.h - a page cache that many processes share.
 *
 * All backends can write all of the pool, so they must trust each other. Any of them may be killed
 * at any time: the others go on, and never see half of its edits. Committed is not durable until
 * pp_await or pp_sync. While a file is open in the pool, change it only through the pool.
 *
 * Calls return 0 or a negative errno; pp_errmsg() then names the file, block and cause.
 * Errors from the OS keep their errno. These have a fixed meaning:
 *   ECONNREFUSED no pool runs there      ESHUTDOWN the pool has stopped; detach
 *   EUSERS       max_backends reached    EPROTO    launcher of another version: restart
 *   ECHILD       handle crossed a fork   ENOBUFS   no buffer can be freed
 *   EAGAIN       PP_NOWAIT would wait    EDEADLK   would wait for ever
 *   ETIMEDOUT    lock_timeout            ERANGE    block is past the end of the file
 *   EBADMSG      page fails its check    EROFS     change through a read-only handle
 *   E2BIG        commit is too large      EBUSY     pages are pinned; file is open or locked
 *   EINVAL       misuse, unknown flag    ECANCELED open edits were rolled back
 *   EXDEV        path leaves the pool    ESTALE    file was replaced or cut from outside
 *   EFBIG        past the file's limit   EUCLEAN   the files need recovery, and cannot have it
 *   EINPROGRESS  PP_ASYNC would wait     EINTR     pp_interrupt
 *   ENOTRECOVERABLE  the mark's commits were lost
 * The pool's own I/O is waited for, and never shows as EBUSY or ENOBUFS. A call that fails
 * zeroes its outputs, unless it says otherwise. After a fork, only pp_detach works on the parent's
 * handles, and it leaves the parent's claims alone.
 *
 * A backend, with its files, pages and streams, is used by one thread at a time; threads
 * attach one each, and one that ends without detaching keeps what it holds. The library never
 * exits, prints, or installs a signal handler, and signals do not cut its waits short.
 */
#ifndef PINPOOL_H
#define PINPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pp_backend pp_backend;
typedef struct pp_file pp_file;
typedef struct pp_stream pp_stream;
typedef uint64_t pp_block;

/* One pin, and the lock taken through it. A plain value: it may be moved, and is released once. */
typedef struct {
    const void *data;
    pp_block block;
    uint64_t opaque[3];
} pp_page;

/* A look at a page that holds nothing. */
typedef struct {
    const void *data;
    uint64_t opaque[2];
} pp_view;

#define PP_VERSION "1.1.0"

/* ---- Pool ---- */

/* dir == NULL reads PINPOOL_DIR. */
int pp_attach(const char *dir, pp_backend **backend);
/*
 * pp_attach, after starting a pool in dir if none runs; settings, as for pp_run, count only then. Any number
 * of processes may race, threaded ones too. A pool started so stops after idle_timeout (10s) without
 * backends.
 */
int pp_attach_or_start(const char *dir, const char *const settings[], pp_backend **backend);
/* Rolls back open edits, releases all it holds, frees its files and streams. Also after ESHUTDOWN or ECHILD.
 */
int pp_detach(pp_backend *backend);

/*
 * Forks a launcher on dir, which forks `backends` processes that each run fn, flush stdio and _exit.
 * Waits for them, checkpoints and stops. Call it before starting threads. settings is NULL or a
 * NULL-ended list of "name=value". Returns how many backends returned non-zero or were killed, or a
 * negative errno (-EBUSY: a pool already runs there).
 */
typedef int pp_main_fn(pp_backend *backend, int index, void *arg);
int pp_run(const char *dir, const char *const settings[], int backends, pp_main_fn *fn, void *arg);

/* Per backend: io_combine_limit, effective_io_concurrency, lock_timeout. */
int pp_set(pp_backend *backend, const char *name, const char *value);
/*
 * Pool-wide figures by name, at least: hits, reads, blocks_read, writes, blocks_written, evictions,
 * foreign_completions (I/Os finished by a backend that did not start them), backends,
 * backends_reclaimed, pinned_buffers, dirty_buffers, ios_in_flight, buffers, incarnation (differs for each
 * start), clean_start (1 in a new directory, or if the last pool there stopped cleanly). With "own_" before
 * its name, a figure that only grows is this backend's share of it.
 */
int pp_stat(pp_backend *backend, const char *name, uint64_t *value);
size_t pp_page_size(const pp_backend *backend);
/* pp_sync for every file. */
int pp_checkpoint(pp_backend *backend);
const char *pp_errmsg(void); /* of this thread's last failure */
const char *pp_version(void);

/* ---- Files: paths are relative to the pool's directory and cannot leave it ---- */

enum {
    PP_RDONLY = 1 << 0,
    PP_CREATE = 1 << 1,
    PP_SEGMENTED = 1 << 2, /* NAME, NAME.1, ... of segment_size each */
    PP_CHECKSUM = 1 << 3,  /* whole pages only; the last 8 bytes of each are the pool's; no pp_pwrite */
    PP_POSTGRES = 1 << 4,  /* a PostgreSQL relation: read-only, 1 GB segments, its page checks */
    PP_NO_FD = 1 << 5,  /* from now on this process never opens or closes the file: its POSIX locks survive */
    PP_LOGGED = 1 << 6, /* commits are atomic across a power cut too. The same bytes on disk */
};

/*
 * Without flags a file is plain bytes: the pool reserves none and keeps its size exact. A partial last
 * page can be pinned and is zero past the end; pp_extend first fills it up.
 */
int pp_open(pp_backend *backend, const char *path, unsigned flags, pp_file **file);
/* -EBUSY while it has pages or streams out. Its pages stay cached, dirty ones too. */
int pp_close(pp_file *file);
int pp_size(pp_file *file, uint64_t *bytes);
/* Appends zeroed pages and reserves their disk space. Concurrent callers get distinct blocks. */
int pp_extend(pp_file *file, uint32_t count, pp_block *first);
int pp_truncate(pp_file *file, uint64_t bytes); /* -EBUSY if a page that would lose bytes is pinned */
int pp_flush(pp_file *file);                    /* committed edits and the size reach the kernel */
int pp_sync(pp_file *file);                     /* ... and the disk, with the file's name */
int pp_evict(pp_file *file); /* flushes, drops its pages, re-reads its size; -EBUSY if pinned */
/* Both are durable on return, and -EBUSY if the file that would vanish is open. */
int pp_rename(pp_backend *backend, const char *from, const char *to); /* replaces `to`; not for segments */
int pp_unlink(pp_backend *backend, const char *path, unsigned flags); /* 0 or PP_SEGMENTED */

/*
 * Copying access to any byte range, atomic page by page. Reads stop at the end; writes move it.
 * Outside a transaction pp_pwrite commits its own edits, and is -EBUSY while the backend has others open.
 */
ssize_t pp_pread(pp_file *file, void *to, size_t length, uint64_t offset);
ssize_t pp_pwrite(pp_file *file, const void *from, size_t length, uint64_t offset);
/* Writes at the end of the file, whole or not at all; outside a transaction it is one. offset may be NULL. */
int pp_append(pp_file *file, const void *from, size_t length, uint64_t *offset);

/*
 * ---- Pages: a pin keeps a page in place; a lock keeps its bytes still ----
 *
 * Shared locks nest within a backend. Outside a transaction any other second lock on a page, an upgrade
 * too, is -EDEADLK. A waiting writer holds off new readers, and nobody waits for ever while others take
 * turns. One backend at a time may wait for PP_CLEANUP on a page; a second gets -EDEADLK, unless the first
 * is a transaction and loses to it. Pinning a page that another backend has opened with PP_ZERO can wait
 * as locking it would.
 *
 * A cycle of waits gives one backend in it -EDEADLK at once, and the others go on when it lets go. That
 * one is a transaction, if the cycle has any. Outside a transaction a backend with a lock_timeout is never
 * the one: it gets -ETIMEDOUT when its time is up.
 */

enum {
    PP_SHARED = 1 << 8,
    PP_EXCLUSIVE = 1 << 9,
    PP_CLEANUP = 1 << 10, /* exclusive, once no other backend pins the page */
    PP_NOWAIT = 1 << 11,  /* do not wait for a lock */
    PP_ZERO = 1 << 12,    /* pp_pin: exclusive, not read from disk, with an open edit to all zeros */
    PP_BULK = 1 << 13,    /* streams: recycle a small ring, leaving the rest of the pool alone */
    PP_HOLD = 1 << 14,    /* the transaction keeps this lock until it ends */
    PP_ASYNC = 1 << 15,   /* pp_pin, pp_lock, streams, pp_await: -EINPROGRESS in place of a wait */
    PP_REMOTE = 1 << 16,  /* pp_await: in the object store too */
};

int pp_pin(pp_file *file, pp_block block, unsigned flags, pp_page *page); /* flags 0: no lock */
int pp_retain(const pp_page *page, pp_page *copy); /* a second pin, no lock; writes no shared memory */
int pp_lock(pp_page *page, unsigned flags);
int pp_unlock(pp_page *page);
int pp_release(pp_page *page); /* unlocks, unpins, zeroes *page; a zeroed page is a no-op */
int pp_prefetch(pp_file *file, pp_block first, uint32_t count); /* starts reads; does not wait or pin */

/*
 * Reads the page in if need be, waits out another backend's edit, and counts as a use. The bytes may
 * change under the reader: bounds-check them, and trust them only if pp_view_valid() is true afterwards.
 */
int pp_peek(pp_file *file, pp_block block, pp_view *view);
bool pp_view_valid(const pp_view *view);

/*
 * The only way to a writable pointer, good until commit or rollback. It needs the exclusive lock and
 * a range inside the file. pp_commit makes all of a backend's open edits, on all its pages, permanent
 * at once. If it dies first they are all undone. So they are if it unlocks or releases an edited
 * page, which still happens and returns -ECANCELED. Committed is not yet durable.
 */
int pp_edit(pp_page *page, size_t offset, size_t length, void **bytes);
int pp_commit(pp_backend *backend);
int pp_rollback(pp_backend *backend); /* keeps the locks; a PP_ZERO page can then only be released */

/*
 * ---- Transactions ----
 *
 * From pp_begin to pp_commit or pp_rollback, the backend keeps the lock of each page that it edits, each
 * lock taken with PP_HOLD, and those of pp_pread (shared) and pp_pwrite (exclusive). Releasing or unlocking
 * such a page gives up only the handle. The backend may lock any of its pages again, in either mode, and
 * pp_lock upgrades a handle in place; if that fails, the shared lock stays.
 *
 * pp_pwrite and pp_append join the transaction, with the file's growth, and only this backend sees them.
 * pp_size and a read past the end keep the file's end shared, and growth keeps it exclusively. So
 * transactions made of these calls and PP_HOLD are serializable, over any number of files. One may keep a
 * quarter of the pool, or 8 pages if that is more, and edit them all; beyond that it gets -E2BIG.
 *
 * After -EDEADLK, -ETIMEDOUT or -EINTR, roll back and try again. After a write has failed, pp_commit gives
 * -ECANCELED. pp_commit always ends the transaction, and an error means that it was rolled back.
 *
 *     do {
 *         pp_begin(backend, 0);
 *         status = transfer(accounts, journal);
 *         status = status < 0 ? (pp_rollback(backend), status) : pp_commit(backend);
 *     } while (status == -EDEADLK);
 *
 * pp_extend is not undone. pp_truncate, pp_rename, pp_unlink and pp_evict are -EBUSY inside a transaction.
 */
int pp_begin(pp_backend *backend, unsigned flags); /* flags 0. -EBUSY in a transaction, or with open edits */

/*
 * ---- Durability of PP_LOGGED files ----
 *
 * After a power cut, or the death of all of the pool's processes, the logged files together hold the commits
 * up to some point, each whole, and none after it. That point is no earlier than any mark for which pp_await
 * has returned 0, and within wal_delay of the cut. This holds for every commit, inside a transaction or not,
 * and for creating, extending, truncating, renaming and unlinking. Others see a commit before it is durable.
 * Of one that changes unlogged files too, only the logged part is whole across a power cut.
 *
 * A file stays logged across closes, restarts and renames, until it is unlinked, or opened for writing
 * without PP_LOGGED. All who have it open for writing must agree on the flag (-EINVAL); with PP_RDONLY it
 * makes no difference. Call pp_evict, or stop the pool, before changing it from outside.
 */
#define PP_LATEST ((uint64_t) -1) /* a mark taken now; not with PP_ASYNC */

/* A mark covers every logged commit made so far, by any backend. Marks never go down, across restarts too. */
int pp_mark(pp_backend *backend, uint64_t *mark);
/*
 * Waits until the commits that the mark covers are on disk; callers share one write. PP_NOWAIT gives -EAGAIN.
 * With PP_REMOTE they are published at once, and it waits, within lock_timeout, until the object store has
 * them. On a follower it waits until they are shown. A failure undoes nothing.
 *
 * -ENOTRECOVERABLE: a crash or a takeover lost some of them. -EINVAL: it never was a mark, or PP_REMOTE has
 * no store.
 */
int pp_await(pp_backend *backend, uint64_t mark, unsigned flags);

/*
 * ---- Read streams ----
 *
 * Flags: PP_SHARED or PP_EXCLUSIVE, taken as each page is returned; PP_HOLD; PP_BULK; PP_ASYNC.
 * Look-ahead holds pins.
 */

#define PP_END ((pp_block) -1)

/*
 * Names the next block, in any order, or PP_END. May fill `extra`, which comes back with the page.
 * May use the backend, but not this stream.
 */
typedef pp_block pp_next_fn(void *arg, void *extra);
int pp_stream_open(pp_file *file, pp_next_fn *next, void *arg, size_t extra_size, unsigned flags,
                   pp_stream **stream);
/* count == PP_END: to the end of the file. */
int pp_stream_range(pp_file *file, pp_block first, pp_block count, unsigned flags, pp_stream **stream);
/*
 * 1: a page, for the caller to release. 0: the end. extra may be NULL; *extra lasts until the next call.
 * On failure page->block names the block. -EBADMSG, -ERANGE and read errors pass over it; after
 * -ENOBUFS, -ETIMEDOUT, -EDEADLK, -E2BIG, -EINPROGRESS and -EINTR the next call tries it again;
 * -ESHUTDOWN is final.
 */
int pp_stream_next(pp_stream *stream, pp_page *page, void **extra);
int
pp_stream_reset(pp_stream *stream); /* drops the look-ahead; asks the callback again, or restarts the range */
int pp_stream_close(pp_stream *stream);

/*
 * ---- Event loops ----
 *
 * With PP_ASYNC, a call that would wait for the disk, a lock or the log starts what it needs, holds nothing
 * new and gives -EINPROGRESS. The descriptor becomes readable when such a call may get further, or the pool
 * closes. Then call pp_event_clear, and repeat the calls that you still want, oldest first. Giving one up
 * needs no call, so such a wait has no place in a lock's queue, and counts in a deadlock only once it has
 * been repeated. Calls without the flag, pp_commit among them, may block.
 */
int pp_event_fd(pp_backend *backend, int *fd); /* the library's own: poll it, do not read or close it */
int pp_event_clear(pp_backend *backend);
/*
 * Safe in a signal handler and from another thread, until pp_detach is called. The backend's present wait for
 * a lock, a read or the log gives -EINTR; if there is none, its next does, unless pp_begin or pp_event_clear
 * comes first.
 */
int pp_interrupt(pp_backend *backend);
/*
 * For a runtime whose signal handlers run only when it is asked. While the backend waits for a lock, the disk
 * or the log, its thread calls fn before each sleep, and at least every 50 ms. Of this backend's calls, fn
 * may make only pp_interrupt; a child that it forks must not return from it. NULL takes it away.
 */
typedef void pp_wait_fn(void *arg);
int pp_on_wait(pp_backend *backend, pp_wait_fn *fn, void *arg);

#ifdef __cplusplus
}
#endif

#endif
