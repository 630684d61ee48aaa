/* events.c - one thread keeps IO_DEPTH pins with PP_ASYNC waiting, as an event loop would. */
#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/pool_settings.h"

#include <errno.h>
#include <poll.h>

struct loop {
    pp_backend *backend;
    pp_file *file;
    struct pollfd events;
    struct cursor cursor;
    uint32_t waiting[IO_DEPTH]; /* oldest first */
    unsigned count;
    uint64_t pages;
};

static void
try_block(struct loop *self, uint32_t block)
{
    pp_page page;
    int status = pp_pin(self->file, block, PP_SHARED | PP_ASYNC, &page);

    if (status == -EINPROGRESS) {
        self->waiting[self->count++] = block;
        return;
    }
    require(status);
    page_read(page.data, block);
    require(pp_release(&page));
    self->pages++;
}

static struct lap
run_lap(struct loop *self, uint64_t duration_ns)
{
    struct lap lap = {.start_ns = clock_ns()};

    self->pages = 0;
    do {
        while (self->count < IO_DEPTH)
            try_block(self, cursor_next(&self->cursor));
        poll(&self->events, 1, -1);
        require(pp_event_clear(self->backend));
        self->count = 0;
        for (unsigned i = 0; i < IO_DEPTH; i++)
            try_block(self, self->waiting[i]);
        lap.end_ns = clock_ns();
    } while (lap.end_ns - lap.start_ns < duration_ns);
    lap.steps = self->pages;
    return lap;
}

/* So that a miss has to evict. */
static void
fill_pool(const struct loop *self, const struct job *job)
{
    pp_stream *stream;
    pp_page page;

    require(pp_stream_range(self->file, 0, job->pool_pages, 0, &stream));
    while (require(pp_stream_next(stream, &page, NULL)) == 1)
        require(pp_release(&page));
    require(pp_stream_close(stream));
}

static int
take_part(pp_backend *forked, int index, void *arg)
{
    struct trial *trial = arg;
    struct loop self = {.events.events = POLLIN, .cursor = cursor_start(trial, 0)};

    require(pp_detach(forked));
    require(pp_attach(trial->data_dir, &self.backend));
    require(pp_open(self.backend, trial->file, PP_RDONLY, &self.file));
    require(pp_event_fd(self.backend, &self.events.fd));
    fill_pool(&self, &trial->job);
    run_lap(&self, trial->duration_ns / 8);
    trial->laps[index] = run_lap(&self, trial->duration_ns);
    trial_record_laps(trial);
    return pp_detach(self.backend);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (require(pp_run(trial->data_dir, pool_settings(trial), 1, take_part, trial)) > 0)
        trial_fail("the backend failed: see %s/pinpool.log", trial->data_dir);
    return 0;
}
