/* reader.h - a backend with a pattern file open, and ways to look at what it holds. */
#ifndef TESTS_SUPPORT_READER_H
#define TESTS_SUPPORT_READER_H

#include "proc/backend.h"
#include "tests/support/small_pool.h"

#define TABLE "table"

/* Like assert_ok, but costs nothing and orders no threads while it holds. */
#define require(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            ck_abort_msg("%s is false; the last error was: %s", #condition, pp_errmsg());                    \
    } while (0)

struct reader {
    pp_backend *backend;
    pp_file *file;
};

/* Makes TABLE with that many small pages, and starts the pool. */
pid_t table_pool_start(pp_block blocks, const char *const settings[]);
struct reader reader_open(pp_backend *backend, unsigned flags);
struct reader reader_attach(void);

/* These assert that each page holds its pattern. */
void reader_verify(struct reader reader, const pp_page *page, pp_block block);
pp_page reader_pin(struct reader reader, pp_block block, unsigned flags);
void reader_read(struct reader reader, pp_block first, pp_block count);
/* The stream's next pages are these blocks. */
void reader_expect(struct reader reader, pp_stream *stream, pp_block first, pp_block count);

uint64_t reader_stat(struct reader reader, const char *name);
/* The buffers that it pins, as shared memory has it. */
uint32_t reader_pins(struct reader reader);
/* Neither of these counts as a use. */
buffer_id reader_buffer(struct reader reader, pp_block block);
uint32_t reader_cached(struct reader reader, pp_block first, pp_block count);
/* Returns once the backend in that slot has announced such a wait. */
void reader_await_wait(struct reader reader, uint32_t slot, enum wait_kind kind);
/* Returns once every worker is stopped, or has been told to go on. */
void reader_pause_workers(struct reader reader, bool pause);

static inline uint32_t
reader_slot(struct reader reader)
{
    return reader.backend->pool.member.slot;
}

/* A pp_pin in a thread of its own, for when it has to wait. */
struct pending_pin {
    struct reader reader;
    pp_block block;
    unsigned flags;
    pthread_t thread;
    pp_page page;
    int status;
};

void pending_pin_start(struct pending_pin *pending, struct reader reader, pp_block block, unsigned flags);
int pending_pin_join(struct pending_pin *pending);

#endif
