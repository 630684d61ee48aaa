/* scan.c - `pinpool scan`: its options, and its backends, forked by a private pool or attached to a running
 * one. */
#include "cli/scan/scan.h"
#include "shmem/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPTION_POSTGRES,
    OPTION_CHECKSUM,
    OPTION_SEGMENTED,
    OPTION_BLOCKS
};

/* ---- A running pool ---- */

struct scan_thread {
    pthread_t id;
    struct scan *scan;
    pp_backend *backend;
    int index;
};

static int
apply_setting(pp_backend *backend, const char *setting)
{
    size_t name_length = strcspn(setting, "=");
    char name[64];

    if (!setting[name_length])
        return fail(EINVAL, "-c %s: expected NAME=VALUE", setting);
    (void) snprintf(name, sizeof name, "%.*s", (int) name_length, setting);
    return pp_set(backend, name, setting + name_length + 1);
}

static int
attach(const struct scan *scan, pp_backend **backend)
{
    int status = pp_attach(scan->target.dir, backend);

    for (const char **setting = scan->arguments->settings; *setting && status == 0; setting++)
        status = apply_setting(*backend, *setting);
    return status;
}

static void *
run_thread(void *arg)
{
    struct scan_thread *thread = arg;

    (void) scan_backend_run(thread->backend, thread->index, thread->scan);
    return NULL;
}

/* All attach before any starts, so that too many backends are refused before any work is done. */
static void
run_attached(struct scan *scan)
{
    struct scan_thread threads[MAX_BACKENDS] = {0};
    int status = 0;
    int started = 0;

    for (int i = 0; i < scan->backends && status == 0; i++) {
        threads[i] = (struct scan_thread){.scan = scan, .index = i};
        status = attach(scan, &threads[i].backend);
    }
    while (started < scan->backends && status == 0) {
        int code = pthread_create(&threads[started].id, NULL, run_thread, &threads[started]);

        if (code == 0)
            started++;
        else
            status = fail_os(code, "cannot start a thread");
    }
    if (status < 0)
        scan_abandon(&scan->failure, pp_errmsg());

    for (int i = 0; i < started; i++)
        (void) pthread_join(threads[i].id, NULL);
    for (int i = 0; i < scan->backends && threads[i].backend; i++)
        (void) pp_detach(threads[i].backend);
}

/* ---- The command ---- */

static int
run_and_report(struct scan *scan)
{
    scan->bad_blocks_fd = memfd_create("bad pages", MFD_CLOEXEC);
    if (scan->bad_blocks_fd < 0)
        return print_failure("cannot keep a list of bad pages: %s", strerror(errno));

    if (scan->target.is_private)
        private_pool_run(&(struct private_pool){.dir = scan->target.dir,
                                                .given = scan->arguments->settings,
                                                .backends = scan->backends,
                                                .fn = scan_backend_run,
                                                .arg = scan},
                         &scan->failure);
    else
        run_attached(scan);
    if (scan->shows_progress)
        progress_hide();

    int code = scan->failure.count ? print_failure("%s", scan->failure.message) : scan_report(scan);

    close(scan->bad_blocks_fd);
    return code;
}

static int
plan_and_run(struct scan *scan, const struct arguments *arguments)
{
    const char *const *options = arguments->options;

    if (block_list_parse(options[OPTION_BLOCKS] ? options[OPTION_BLOCKS] : "0-", &scan->blocks) < 0)
        return print_misuse(arguments->command, "%s", pp_errmsg());
    if (scan_target_find(arguments, options[OPTION_POSTGRES] != NULL, &scan->target) < 0)
        return print_pool_failure();

    if (options[OPTION_POSTGRES])
        relation_examine(&scan->relation, &scan->target, arguments->operands[0]);
    scan->arguments = arguments;
    scan->format = (options[OPTION_POSTGRES] ? PP_POSTGRES : 0) |
                   (options[OPTION_CHECKSUM] ? PP_CHECKSUM : 0) |
                   (options[OPTION_SEGMENTED] ? PP_SEGMENTED : 0);
    scan->shows_progress = isatty(STDERR_FILENO);
    return run_and_report(scan);
}

static int
scan_one_file(const struct arguments *arguments)
{
    int backends = arguments->jobs ? arguments->jobs : 1;
    size_t bytes = sizeof(struct scan) + (size_t) backends * sizeof(struct scan_share);
    struct scan *scan = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (scan == MAP_FAILED)
        return print_failure("no memory for the scan");
    scan->backends = backends;

    int code = plan_and_run(scan, arguments);

    free(scan->blocks.ranges);
    (void) munmap(scan, bytes);
    return code;
}

static int
run_scan(const struct arguments *arguments)
{
    const char *const *options = arguments->options;
    struct stat status;

    if (options[OPTION_POSTGRES] && (options[OPTION_CHECKSUM] || options[OPTION_SEGMENTED]))
        return print_misuse(arguments->command,
                            "--postgres has its own checksums and segments: drop --checksum and --segmented");
    if (!options[OPTION_POSTGRES] || stat(arguments->operands[0], &status) != 0 || !S_ISDIR(status.st_mode))
        return scan_one_file(arguments);
    if (arguments->dir_given)
        return print_misuse(arguments->command, "a whole cluster is read through a private pool: drop -D");
    if (options[OPTION_BLOCKS])
        return print_misuse(arguments->command,
                            "--blocks is for one relation: name its file, or drop --blocks");
    return scan_cluster(arguments);
}

const struct command scan_command = {
    .name = "scan",
    .summary = "read a file through a pool, and verify its pages",
    .details = "With -D, attaches to that pool, and FILE is relative to DIR or leads into it.\n"
               "Without, runs a private pool that writes nothing, so FILE may be in a read-only\n"
               "backup. The pool in PINPOOL_DIR is used if it runs, holds FILE, and no -c is\n"
               "given. The backends divide the blocks among them. A bad page makes it exit 1.\n"
               "\n"
               "With --postgres, FILE may be a data directory. Then every relation file of that\n"
               "cluster is checked, by default with a backend for each processor, up to 8, and\n"
               "each bad block gets a line.",
    .example = "pinpool scan --postgres /var/lib/postgresql/15/main",
    .takes = TAKES_SETTINGS | TAKES_JOBS | TAKES_JSON | TAKES_FILE | NEEDS_NO_DIR,
    .options =
        {
            [OPTION_POSTGRES] = {"postgres", NULL, "verify a PostgreSQL cluster, or one relation", 0},
            [OPTION_CHECKSUM] = {"checksum", NULL, "verify a file written with PP_CHECKSUM", 0},
            [OPTION_SEGMENTED] = {"segmented", NULL, "read FILE, FILE.1, ... as one file", 0},
            [OPTION_BLOCKS] = {"blocks", "LIST", "only these blocks, as in 7,10-19,500-", 0},
        },
    .run = run_scan,
};
