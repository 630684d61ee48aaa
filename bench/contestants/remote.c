/* remote.c - reads a published file back: on its writer, through a follower, or by `pinpool restore`. */
#include "bench/contestants/delay.h"
#include "bench/contestants/store_pool.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FILE_NAME "pages"

static void
empty_directory(const struct trial *trial)
{
    char output[MESSAGE_BYTES];

    if (!process_capture((const char *[]){"find", store_path(trial, ""), "-mindepth", "1", "-delete", NULL},
                         output, sizeof output))
        trial_fail("cannot empty %s", store_path(trial, ""));
}

static pp_file *
publish_pages(struct trial *trial, pp_backend *backend)
{
    pp_file *file;

    pages_file_make(store_path(trial, FILE_NAME), trial->job.pages);
    require(pp_open(backend, FILE_NAME, PP_LOGGED, &file));
    require(pp_await(backend, PP_LATEST, PP_REMOTE));
    return file;
}

static int
only_publish(pp_backend *backend, int index, void *trial)
{
    return (void) index, pp_close(publish_pages(trial, backend));
}

static int
hit_on_writer(pp_backend *backend, int index, void *trial)
{
    pages_work(&(struct part){trial, (unsigned) index, backend, publish_pages(trial, backend), 0, 0});
    return 0;
}

static int
read_on_follower(pp_backend *backend, int index, void *arg)
{
    struct part part = {.trial = arg, .index = (unsigned) index, .backend = backend};
    pp_stream *stream;
    pp_page page;

    require(pp_open(backend, FILE_NAME, PP_RDONLY, &part.file));
    if (part.trial->job.work == WORK_READ)
        return pages_work(&part), 0;

    uint64_t start_ns = clock_ns(); /* as for the plain GETs, once the store has been reached */

    require(pp_stream_range(part.file, 0, PP_END, PP_SHARED, &stream));
    for (uint32_t block = 0; block < part.trial->job.pages; block++) {
        if (require(pp_stream_next(stream, &page, NULL)) == 0)
            trial_fail("the follower's file is too short");
        page_read(page.data, block);
        require(pp_release(&page));
    }
    trial_record(part.trial, "ns", (double) (clock_ns() - start_ns));
    trial_record(part.trial, "requests", (double) store_pool_stat(backend, "remote_reads"));
    return pp_stream_close(stream);
}

static void
restore(struct trial *trial)
{
    char command[PATH_MAX], output[MESSAGE_BYTES], page[PAGE_BYTES];
    uint32_t last = trial->job.pages - 1;
    uint64_t start_ns = clock_ns();

    FORMAT(command, "%s/pinpool", trial->build_dir);
    if (!process_capture(
            (const char *[]){command, "restore", trial->bucket, store_path(trial, "restored"), NULL}, output,
            sizeof output))
        trial_fail("pinpool restore has failed");
    trial_record(trial, "ns", (double) (clock_ns() - start_ns));
    if (pread(file_open(store_path(trial, "restored/" FILE_NAME), O_RDONLY), page, sizeof page,
              (off_t) last * PAGE_BYTES) != sizeof page)
        trial_fail("the restored file is too short");
    page_read(page, last);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (strcmp(trial->variant, "writer") == 0) {
        store_pool_run(trial, hit_on_writer);
        return 0;
    }
    if (!trial->is_published) {
        store_pool_run(trial, only_publish);
        empty_directory(trial);
    }
    file_system_sync(trial->data_dir); /* or the trial would pay for writing out what came before it */
    delay_store(trial->job.added_ms);
    if (trial->job.work == WORK_RESTORE) {
        restore(trial);
    } else {
        trial->job.follows = true;
        store_pool_run(trial, read_on_follower);
    }
    return 0;
}
