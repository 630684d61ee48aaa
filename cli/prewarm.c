/* prewarm.c - prewarm and evict: one file's pages, into the pool or out of it. */
#include "bufmgr/open_file.h"
#include "cli/pool_path.h"
#include "cli/survey.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    PREWARM_SEGMENTED,
    PREWARM_CHECKSUM,
    PREWARM_POSTGRES
};

static bool
stat_in(const char *dir, const char *path, struct stat *status)
{
    char joined[PATH_MAX];

    return snprintf(joined, sizeof joined, "%s/%s", dir, path) < (int) sizeof joined &&
           stat(joined, status) == 0;
}

/* The format that the pool knows FILE by, or 0. Compares inodes, since a path has many spellings. */
static unsigned
cached_format(const struct survey *survey, const char *dir, const char *path)
{
    struct stat wanted;
    struct stat cached;
    struct file_info file;

    if (!stat_in(dir, path, &wanted))
        return 0;
    for (uint32_t i = 0; i < survey->pool.settings.max_files; i++)
        if (inspect_file(survey->inspector, i, &file) && stat_in(dir, file.path, &cached) &&
            cached.st_dev == wanted.st_dev && cached.st_ino == wanted.st_ino)
            return file.format;
    return 0;
}

/* Returns an exit code. */
typedef int file_fn(pp_file *file, const struct settings *settings);

static int
with_file(const struct survey *survey, const struct arguments *arguments, unsigned format, file_fn *use)
{
    char path[PATH_MAX];
    pp_backend *backend;
    pp_file *file;

    if (pool_path_find(arguments->dir, arguments->operands[0], path) != 0 ||
        pp_attach(arguments->dir, &backend) != 0)
        return print_pool_failure();

    unsigned flags = PP_RDONLY | (format ? format : cached_format(survey, arguments->dir, path));
    int code =
        pp_open(backend, path, flags, &file) != 0 ? print_pool_failure() : use(file, &survey->pool.settings);

    pp_detach(backend);
    return code;
}

/* Stops at the pool's size: more would only push out the start of the same file. */
static int
read_pages(pp_file *file, const struct settings *settings)
{
    pp_stream *stream;
    pp_page page;
    uint64_t bytes;
    int status;

    if (pp_size(file, &bytes) != 0)
        return print_pool_failure();

    uint64_t pages = (bytes + settings->page_size - 1) / settings->page_size;
    uint64_t wanted = pages < settings->shared_buffers ? pages : settings->shared_buffers;

    /* Otherwise this is a scan, which displaces next to nothing. */
    file->bufmgr->policy.prefetching = true;
    if (pp_stream_range(file, 0, wanted, 0, &stream) != 0)
        return print_pool_failure();
    while ((status = pp_stream_next(stream, &page, NULL)) == 1)
        pp_release(&page);
    if (status != 0)
        return print_pool_failure();
    printf("prewarmed %" PRIu64 " of %" PRIu64 " pages (%s)%s\n", wanted, pages,
           format_bytes((double) wanted * settings->page_size).text,
           wanted < pages ? ": the pool holds no more" : "");
    return EXIT_OK;
}

static int
prewarm_file(const struct survey *survey, const struct arguments *arguments)
{
    unsigned format = (arguments->options[PREWARM_SEGMENTED] ? PP_SEGMENTED : 0) |
                      (arguments->options[PREWARM_CHECKSUM] ? PP_CHECKSUM : 0) |
                      (arguments->options[PREWARM_POSTGRES] ? PP_POSTGRES : 0);

    return with_file(survey, arguments, format, read_pages);
}

static int
prewarm(const struct arguments *arguments)
{
    return survey_run(arguments, prewarm_file);
}

const struct command prewarm_command = {
    .name = "prewarm",
    .summary = "read a file into the pool",
    .details = "Reads FILE into the pool, up to the pool's size. FILE is relative to DIR, or an\n"
               "absolute path that leads into it.\n"
               "A file that the pool knows keeps its format. For any other, name the format\n"
               "that your program opens it with: a cached file cannot be opened with another.",
    .example = "pinpool prewarm -D data index.db",
    .takes = TAKES_FILE,
    .options = {[PREWARM_SEGMENTED] = {"segmented", NULL, "open it with PP_SEGMENTED", 0},
                [PREWARM_CHECKSUM] = {"checksum", NULL, "open it with PP_CHECKSUM", 0},
                [PREWARM_POSTGRES] = {"postgres", NULL, "open it with PP_POSTGRES", 0}},
    .run = prewarm,
};

static int
drop_pages(pp_file *file, const struct settings *settings)
{
    (void) settings;
    return pp_evict(file) != 0 ? print_pool_failure() : EXIT_OK;
}

static int
evict_file(const struct survey *survey, const struct arguments *arguments)
{
    return with_file(survey, arguments, 0, drop_pages);
}

static int
evict(const struct arguments *arguments)
{
    return survey_run(arguments, evict_file);
}

const struct command evict_command = {
    .name = "evict",
    .summary = "write a file's dirty pages, and drop it from the pool",
    .details = "Writes the dirty pages of FILE, and drops all its pages from the pool. Fails if\n"
               "one is pinned; \"pinpool buffers\" says by whom. FILE is relative to DIR, or an\n"
               "absolute path that leads into it.",
    .example = "pinpool evict -D data index.db",
    .takes = TAKES_FILE,
    .run = evict,
};
