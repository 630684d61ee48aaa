/* reader.c - a backend with a pattern file open. */
#include "tests/support/reader.h"

#include "bufmgr/pin.h"
#include "tests/support/deaths.h"

#include <inttypes.h>
#include <signal.h>

pid_t
table_pool_start(pp_block blocks, const char *const settings[])
{
    pattern_file(TABLE, SMALL_PAGE, 0, blocks);
    return pool_start(settings);
}

struct reader
reader_open(pp_backend *backend, unsigned flags)
{
    struct reader reader = {backend, NULL};

    assert_ok(pp_open(backend, TABLE, flags, &reader.file));
    return reader;
}

struct reader
reader_attach(void)
{
    return reader_open(pool_attach(), 0);
}

void
reader_verify(struct reader reader, const pp_page *page, pp_block block)
{
    if (page->block != block || !pattern_matches(page->data, pp_page_size(reader.backend), block))
        ck_abort_msg("block %" PRIu64 " was wanted, but a page labelled %" PRIu64 " begins with %#" PRIx64,
                     block, page->block, *(const uint64_t *) page->data);
}

pp_page
reader_pin(struct reader reader, pp_block block, unsigned flags)
{
    pp_page page;

    require(pp_pin(reader.file, block, flags, &page) == 0);
    reader_verify(reader, &page, block);
    return page;
}

void
reader_read(struct reader reader, pp_block first, pp_block count)
{
    for (pp_block block = first; block < first + count; block++) {
        pp_page page = reader_pin(reader, block, PP_SHARED);

        require(pp_release(&page) == 0);
    }
}

void
reader_expect(struct reader reader, pp_stream *stream, pp_block first, pp_block count)
{
    for (pp_block block = first; block < first + count; block++) {
        pp_page page;

        require(pp_stream_next(stream, &page, NULL) == 1);
        reader_verify(reader, &page, block);
        require(pp_release(&page) == 0);
    }
}

uint64_t
reader_stat(struct reader reader, const char *name)
{
    return backend_figure(reader.backend, name);
}

uint32_t
reader_pins(struct reader reader)
{
    const struct bufmgr *bufmgr = &reader.backend->pool.bufmgr;
    uint32_t pins = 0;

    for (buffer_id buffer = 0; buffer < bufmgr->buffers; buffer++)
        pins += pin_is_held(bufmgr, buffer);
    return pins;
}

buffer_id
reader_buffer(struct reader reader, pp_block block)
{
    return buftable_lookup(&reader.file->bufmgr->table, reader.file->first_tag | block);
}

uint32_t
reader_cached(struct reader reader, pp_block first, pp_block count)
{
    uint32_t cached = 0;

    for (pp_block block = first; block < first + count; block++) {
        buffer_id buffer = reader_buffer(reader, block);

        cached += buffer != NO_BUFFER &&
                  (word_load(&bufmgr_descriptor(reader.file->bufmgr, buffer)->state) & BUFFER_VALID);
    }
    return cached;
}

void
reader_await_wait(struct reader reader, uint32_t slot, enum wait_kind kind)
{
    while (wait_key_kind(word_load(&reader.backend->pool.member.waits[slot])) != kind)
        test_pause();
}

void
reader_pause_workers(struct reader reader, bool pause)
{
    const struct member *member = &reader.backend->pool.member;

    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++) {
        pid_t pid = (pid_t) word_load(&member->slots[slot].pid);

        if (pause)
            process_freeze(pid);
        else
            require(pid > 0 && kill(pid, SIGCONT) == 0);
    }
}

static void *
pin_in_thread(void *arg)
{
    struct pending_pin *pending = arg;

    pending->status = pp_pin(pending->reader.file, pending->block, pending->flags, &pending->page);
    return NULL;
}

void
pending_pin_start(struct pending_pin *pending, struct reader reader, pp_block block, unsigned flags)
{
    *pending = (struct pending_pin){.reader = reader, .block = block, .flags = flags};
    ck_assert_int_eq(pthread_create(&pending->thread, NULL, pin_in_thread, pending), 0);
}

int
pending_pin_join(struct pending_pin *pending)
{
    ck_assert_int_eq(pthread_join(pending->thread, NULL), 0);
    return pending->status;
}
