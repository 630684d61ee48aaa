/*
 * extension.c - does a trial's job inside a PostgreSQL backend, with direct calls to its buffer manager.
 * No executor runs, and an edit writes no WAL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "postmaster/bgwriter.h"
#include "storage/buf_internals.h"
#include "storage/read_stream.h"
#include "utils/rel.h"

#include "bench/trial/probe.h"
#include "bench/trial/work.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(bench_take_part);

/* ---- Pages ---- */

static void
lock_read_release(Buffer buffer, uint32_t block)
{
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    page_read(BufferGetPage(buffer), block);
    UnlockReleaseBuffer(buffer);
}

static void
step_read(void *self, uint32_t block)
{
    lock_read_release(ReadBuffer(self, block), block);
}

static void
step_edit(void *self, uint32_t block)
{
    Buffer buffer = ReadBuffer(self, block);

    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    page_read(BufferGetPage(buffer), block);
    ++*page_edit_word(BufferGetPage(buffer));
    MarkBufferDirty(buffer);
    UnlockReleaseBuffer(buffer);
}

static void
step_stream(void *self, uint32_t block)
{
    lock_read_release(read_stream_next_buffer(self, NULL), block);
}

static BlockNumber
next_block(ReadStream *stream pg_attribute_unused(), void *cursor, void *extra pg_attribute_unused())
{
    return cursor_next(cursor);
}

static void
load(void *self, uint32_t first, uint32_t count)
{
    BlockRangeReadStreamPrivate range = {first, first + count};
    ReadStream *stream = read_stream_begin_relation(READ_STREAM_FULL | READ_STREAM_USE_BATCHING, NULL, self,
                                                    MAIN_FORKNUM, block_range_read_stream_cb, &range, 0);

    for (uint32_t i = 0; i < count; i++)
        step_stream(stream, first + i);
    read_stream_end(stream);
}

/* With the flags and the ring that the server's own sequential and bitmap scans use. */
static void
repeat_stream(struct trial *trial, unsigned index, Relation table)
{
    struct cursor ahead = cursor_start(trial, index);
    int flags = READ_STREAM_USE_BATCHING | (trial->job.sequential ? READ_STREAM_SEQUENTIAL : 0);
    BufferAccessStrategy ring = GetAccessStrategy(trial->job.bulk ? BAS_BULKREAD : BAS_NORMAL);
    ReadStream *stream = read_stream_begin_relation(flags, ring, table, MAIN_FORKNUM, next_block, &ahead, 0);

    work_repeat(trial, index, step_stream, stream);
    read_stream_end(stream);
}

static void
checkpoint(void *self pg_attribute_unused())
{
    RequestCheckpoint(CHECKPOINT_IMMEDIATE | CHECKPOINT_FORCE | CHECKPOINT_WAIT);
}

static void
fill_table(Relation table, uint32_t pages)
{
    for (uint32_t block = 0; block < pages; block++) {
        Buffer buffer = ExtendBufferedRel(BMR_REL(table), MAIN_FORKNUM, NULL, EB_LOCK_FIRST);

        PageInit(BufferGetPage(buffer), BLCKSZ, 0);
        page_fill(BufferGetPage(buffer), block);
        MarkBufferDirty(buffer);
        UnlockReleaseBuffer(buffer);
    }
}

/*
 * ---- The buffer table ----
 *
 * The keys are blocks of a table that nobody reads, in the server's real buffer table. Nothing else runs,
 * so the partition locks are left out, and timed by themselves.
 */

static BufferTag
tag_of(Relation table, uint32_t key)
{
    BufferTag tag;

    InitBufferTag(&tag, &table->rd_locator, MAIN_FORKNUM, key);
    return tag;
}

static bool
probe_insert(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key);

    return BufTableInsert(&tag, BufTableHashCode(&tag), (int) key) < 0;
}

static bool
probe_hit(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key);

    return BufTableLookup(&tag, BufTableHashCode(&tag)) == (int) key;
}

static bool
probe_miss(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key + (uint32_t) NBuffers);

    return BufTableLookup(&tag, BufTableHashCode(&tag)) < 0;
}

static bool
probe_delete(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key);

    BufTableDelete(&tag, BufTableHashCode(&tag));
    return true;
}

static bool
probe_lock_shared(void *self pg_attribute_unused(), uint32_t key)
{
    LWLock *lock = BufferDescriptorGetContentLock(GetBufferDescriptor(key));

    LWLockAcquire(lock, LW_SHARED);
    LWLockRelease(lock);
    return true;
}

static bool
probe_lock_exclusive(void *self pg_attribute_unused(), uint32_t key)
{
    LWLockAcquire(BufMappingPartitionLock(key), LW_EXCLUSIVE);
    LWLockRelease(BufMappingPartitionLock(key));
    return true;
}

static bool
probe_header_lock(void *self pg_attribute_unused(), uint32_t key)
{
    UnlockBufHdr(GetBufferDescriptor(key), LockBufHdr(GetBufferDescriptor(key)));
    return true;
}

static bool
probe_hash(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key);
    volatile uint32 hash pg_attribute_unused() = BufTableHashCode(&tag);

    return true;
}

static bool
probe_compare(void *self, uint32_t key)
{
    BufferTag tag = tag_of(self, key);

    return !BufferTagsEqual(&tag, &GetBufferDescriptor(key)->tag);
}

static void
probe_table(struct trial *trial, Relation table)
{
    struct probe probe;

    probe_begin(&probe, trial);
    for (int pass = 0; pass < PROBE_PASSES; pass++) {
        probe_time(&probe, PROBE_INSERT, probe_insert, table);
        probe_time(&probe, PROBE_HIT, probe_hit, table);
        probe_time(&probe, PROBE_MISS, probe_miss, table);
        probe_time(&probe, PROBE_DELETE_BY_TAG, probe_delete, table);
        probe_time(&probe, PROBE_LOCK_SHARED, probe_lock_shared, table);
        probe_time(&probe, PROBE_LOCK_EXCLUSIVE, probe_lock_exclusive, table);
        probe_time(&probe, PROBE_HEADER_LOCK, probe_header_lock, table);
        probe_time(&probe, PROBE_HASH, probe_hash, table);
        probe_time(&probe, PROBE_COMPARE, probe_compare, table);
        probe_time(&probe, PROBE_NOTHING, probe_nothing, table);
    }
    probe_end(&probe, trial);
}

static void
work_on_pages(struct trial *trial, unsigned index, Relation table)
{
    work_load(trial, index, load, table);
    if (trial->job.work == WORK_CHECKPOINT)
        trial_record(trial, "ns", work_checkpoint(trial, step_edit, checkpoint, table));
    else if (trial->job.work == WORK_STREAM)
        repeat_stream(trial, index, table);
    else if (trial->job.work == WORK_EDIT)
        work_repeat(trial, index, step_edit, table);
    else
        work_repeat(trial, index, step_read, table);
}

/* bench_take_part(trial_file cstring, pages regclass, index int) */
Datum
bench_take_part(PG_FUNCTION_ARGS)
{
    struct trial *trial = trial_open(PG_GETARG_CSTRING(0));
    Relation table = relation_open(PG_GETARG_OID(1), AccessShareLock);

    if (trial->job.work == WORK_PREPARE)
        fill_table(table, trial->job.pages);
    else if (trial->job.work == WORK_PROBE)
        probe_table(trial, table);
    else
        work_on_pages(trial, (unsigned) PG_GETARG_INT32(2), table);
    relation_close(table, AccessShareLock);
    PG_RETURN_VOID();
}
