/* replay.c - runs a trace through private pools of several sizes, on a sparse file, and counts the misses. */
#include "base/quantity.h"
#include "cli/replay/trace.h"
#include "cli/scan/scan.h"
#include "shmem/layout.h"
#include "shmem/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEFAULT_SIZES "1%,2%,5%,10%,25%,50%"
#define FILE_NAME "blocks"

enum {
    REPLAY_SIZES
};

enum {
    MOST_SIZES = 64,
    LARGEST_POOL = 1 << 30
};

struct size {
    double percent; /* of the distinct blocks, or 0 if `pages` was given */
    uint64_t pages;
    uint64_t misses;
};

/* Shared with the backends. */
struct replay {
    struct trace trace;
    struct size sizes[MOST_SIZES];
    size_t count, done;
    struct scan_failure failure;
};

/* ---- The sizes ---- */

static bool
parse_size(char *text, struct size *size)
{
    struct quantity pages;
    char *end;

    size->percent = strtod(text, &end);
    end += strspn(end, " ");
    if (*end == '%')
        return !end[1 + strspn(end + 1, " ")] && size->percent > 0 && size->percent <= 100;
    if (quantity_parse(text, DIMENSION_COUNT, 1, &pages) < 0)
        return false;
    *size = (struct size){.pages = pages.amount};
    return size->pages >= MIN_SHARED_BUFFERS && size->pages <= LARGEST_POOL;
}

static int
parse_sizes(struct replay *replay, const struct arguments *arguments)
{
    char *list = strdup(arguments->options[REPLAY_SIZES] ? arguments->options[REPLAY_SIZES] : DEFAULT_SIZES);
    int code = list ? EXIT_OK : print_failure("no memory for the sizes");

    for (char *rest = list, *item; code == EXIT_OK && (item = strsep(&rest, ","));) {
        if (replay->count == MOST_SIZES)
            code = print_misuse(arguments->command, "--sizes takes %d sizes at most", MOST_SIZES);
        else if (!parse_size(item, &replay->sizes[replay->count++]))
            code =
                print_misuse(arguments->command,
                             "a size is a number of pages from %d to %d, or a share such as 10%%, not \"%s\"",
                             MIN_SHARED_BUFFERS, LARGEST_POOL, item);
    }
    free(list);
    return code;
}

/* ---- The scratch directory ---- */

static char scratch[PATH_MAX];
static char scratch_file[PATH_MAX + sizeof FILE_NAME];
static pid_t scratch_owner;

static void
remove_scratch(void)
{
    unlink(scratch_file);
    rmdir(scratch);
}

static void
remove_scratch_and_die(int number)
{
    if (getpid() == scratch_owner)
        remove_scratch();
    (void) signal(number, SIG_DFL);
    (void) raise(number);
}

static int
make_scratch(const struct arguments *arguments, pp_block blocks)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    const char *parent = arguments->dir_given ? arguments->dir : getenv("TMPDIR");

    parent = parent && *parent ? parent : "/tmp";
    (void) snprintf(scratch, sizeof scratch, "%s/pinpool-replay-XXXXXX", parent);
    if (!mkdtemp(scratch))
        return print_failure("cannot make a directory in %s: %s", parent, strerror(errno));
    (void) snprintf(scratch_file, sizeof scratch_file, "%s/" FILE_NAME, scratch);
    scratch_owner = getpid();
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], remove_scratch_and_die) == SIG_IGN)
            (void) signal(endings[i], SIG_IGN);

    int fd = open(scratch_file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int code = fd >= 0 && ftruncate(fd, (off_t) (blocks * MIN_PAGE_BYTES)) == 0
                   ? EXIT_OK
                   : print_failure("cannot make %s: %s", scratch_file, strerror(errno));

    if (fd >= 0)
        close(fd);
    return code;
}

/* ---- The runs ---- */

static int
play(pp_backend *backend, int index, void *argument)
{
    struct replay *replay = argument;
    pp_file *file;
    pp_page page;
    int status = pp_open(backend, FILE_NAME, PP_RDONLY, &file);

    (void) index;
    for (size_t i = 0; status == 0 && i < replay->trace.references; i++)
        if ((status = pp_pin(file, replay->trace.blocks[i], 0, &page)) == 0)
            status = pp_release(&page);
    if (status == 0)
        status = pp_stat(backend, "blocks_read", &replay->sizes[replay->done].misses);
    if (status != 0)
        scan_abandon(&replay->failure, pp_errmsg());
    return status != 0;
}

static int
run_pools(struct replay *replay)
{
    for (; replay->done < replay->count; replay->done++) {
        struct size *size = &replay->sizes[replay->done];
        char buffers[48];

        if (size->percent > 0)
            size->pages = (uint64_t) ((double) replay->trace.distinct * size->percent / 100);
        if (size->pages < MIN_SHARED_BUFFERS)
            size->pages = MIN_SHARED_BUFFERS;
        /* A pool that holds every block misses each once, however much larger it is. */
        (void) snprintf(buffers, sizeof buffers, "shared_buffers=%" PRIu64,
                        min_u64(size->pages, replay->trace.distinct + MIN_SHARED_BUFFERS));
        private_pool_run(&(struct private_pool){.dir = scratch,
                                                .defaults = (const char *const[]){"page_size=4kB", buffers,
                                                                                  "io_method=sync", NULL},
                                                .backends = 1,
                                                .fn = play,
                                                .arg = replay},
                         &replay->failure);
        if (replay->failure.count > 0)
            return print_failure("with a pool of %" PRIu64 " pages: %s", size->pages,
                                 replay->failure.message);
    }
    return EXIT_OK;
}

/* ---- The report ---- */

static double
miss_ratio(const struct replay *replay, const struct size *size)
{
    return (double) size->misses / (double) replay->trace.references;
}

static int
report_as_json(const struct replay *replay)
{
    json_t *pools = json_array();

    for (const struct size *size = replay->sizes; size < replay->sizes + replay->count; size++)
        if (json_array_append_new(pools, json_pack("{sI sI sf}", "pages", (json_int_t) size->pages, "misses",
                                                   (json_int_t) size->misses, "miss_ratio",
                                                   miss_ratio(replay, size))) != 0) {
            json_decref(pools);
            return print_json(NULL);
        }
    return print_json(json_pack("{sI sI so}", "references", (json_int_t) replay->trace.references,
                                "distinct_blocks", (json_int_t) replay->trace.distinct, "pools", pools));
}

static int
report_as_text(const struct replay *replay)
{
    printf("%zu references to %zu distinct blocks\n\n%10s  %9s  %12s  %10s\n", replay->trace.references,
           replay->trace.distinct, "PAGES", "OF_BLOCKS", "MISSES", "MISS_RATIO");
    for (const struct size *size = replay->sizes; size < replay->sizes + replay->count; size++)
        printf("%10" PRIu64 "  %8.1f%%  %12" PRIu64 "  %10.4f\n", size->pages,
               100 * (double) size->pages / (double) replay->trace.distinct, size->misses,
               miss_ratio(replay, size));
    return EXIT_OK;
}

static int
replay_trace(const struct arguments *arguments)
{
    struct replay *replay =
        mmap(NULL, sizeof *replay, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (replay == MAP_FAILED)
        return print_failure("no memory for the results: %s", strerror(errno));

    int code = parse_sizes(replay, arguments);

    if (code == EXIT_OK && !trace_load(&replay->trace, arguments->operands[0]))
        code = EXIT_FAILED;
    if (code == EXIT_OK && (code = make_scratch(arguments, replay->trace.file_blocks)) == EXIT_OK)
        code = run_pools(replay);
    if (scratch_owner)
        remove_scratch();
    if (code == EXIT_OK)
        code = arguments->json ? report_as_json(replay) : report_as_text(replay);
    free(replay->trace.blocks);
    munmap(replay, sizeof *replay);
    return code;
}

const struct command replay_command = {
    .name = "replay",
    .summary = "count a trace's misses in pools of several sizes",
    .details = "FILE, or stdin if it is -, has a decimal block number on each line. For each\n"
               "size, an empty private pool pins and releases those blocks in turn. A size is a\n"
               "number of pages, or a share of the trace's distinct blocks.\n"
               "It needs no running pool. It reads a sparse file that it makes for the while in\n"
               "DIR, or else in $TMPDIR or /tmp, and takes 4kB of memory for each page.",
    .example = "pinpool replay --sizes 1%,10%,16384 blocks.txt",
    .takes = TAKES_FILE | TAKES_JSON | NEEDS_NO_DIR,
    .options = {[REPLAY_SIZES] = {"sizes", "LIST", "the pools' sizes (default: " DEFAULT_SIZES ")", 0}},
    .run = replay_trace,
};
