/* warm.c - a warm restart: from the start of the pool until it has the last one's pages, and so its hit
 * ratio. */
#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/pool_settings.h"

#include <unistd.h>

enum {
    POLL_US = 1000
};

static uint64_t launched_ns;

static uint64_t
figure(pp_backend *backend, const char *name)
{
    uint64_t value;

    require(pp_stat(backend, name, &value));
    return value;
}

static void
await_warmth(pp_backend *backend)
{
    while (figure(backend, "warming"))
        usleep(POLL_US);
}

static void
read_every_page(const struct trial *trial, pp_backend *backend)
{
    pp_file *file;
    pp_stream *stream;
    pp_page page;

    require(pp_open(backend, trial->file, PP_RDONLY, &file));
    require(pp_stream_range(file, 0, trial->job.pages, PP_SHARED, &stream));
    while (require(pp_stream_next(stream, &page, NULL))) {
        page_read(page.data, (uint32_t) page.block);
        require(pp_release(&page));
    }
}

static int
fill(pp_backend *backend, int index, void *trial)
{
    (void) index;
    await_warmth(backend);
    read_every_page(trial, backend);
    return 0;
}

static int
time_return(pp_backend *backend, int index, void *trial)
{
    uint64_t ready_ns = clock_ns();

    (void) index;
    await_warmth(backend);
    trial_record(trial, "ns", (double) (clock_ns() - ready_ns));
    trial_record(trial, "start_ns", (double) (ready_ns - launched_ns));
    read_every_page(trial, backend);
    if (figure(backend, "misses") > 0)
        trial_fail("%" PRIu64 " pages did not come back", figure(backend, "misses"));
    return 0;
}

static void
run_pool(struct trial *trial, pp_main_fn *fn)
{
    launched_ns = clock_ns();
    if (require(pp_run(trial->data_dir, pool_settings(trial), 1, fn, trial)) > 0)
        trial_fail("a backend failed: see pinpool.log in %s", trial->data_dir);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);
    char path[PATH_MAX];

    unlink(FORMAT(path, "%s/pinpool.warm", trial->data_dir));
    run_pool(trial, fill);
    os_cache_drop(FORMAT(path, "%s/%s", trial->data_dir, trial->file), UINT64_MAX);
    run_pool(trial, time_return);
    return 0;
}
