/* stress.c - stress: its options, its directory and its shared memory. */
#include "cli/stress/stress.h"

#include "storage/page_check.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPTION_SECONDS,
    OPTION_SEED,
    OPTION_KILL,
    OPTION_KILLS,
    OPTION_STALL_SECONDS,
    OPTION_LOGGED,
    OPTION_RESIZE
};

enum {
    DEFAULT_JOBS = 4,
    DEFAULT_SECONDS = 10,
    DEFAULT_STALL_SECONDS = 30,
    MIN_FILE_PAGES = 256,
    MAX_FILE_BYTES = 1 << 30
};

static const char data_template[] = "stress-XXXXXX";

/* Where the test runs. Its files have a new directory inside the pool's, so they can replace nobody's. */
struct site {
    char dir[PATH_MAX / 2];
    char data[PATH_MAX];
    bool is_temporary;
};

volatile sig_atomic_t stress_interrupted;

static void
note_interrupt(int signal_number)
{
    (void) signal_number;
    stress_interrupted = true;
}

static void
end_early_on_signals(void)
{
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
}

static bool
read_options(const struct arguments *arguments, struct stress *stress)
{
    stress->seed = (monotonic_ns() ^ (uint64_t) getpid()) % 1000000000;
    stress->duration_ns = arguments->options[OPTION_KILLS] ? 0 : DEFAULT_SECONDS * UINT64_C(1000000000);
    stress->stall_ns = DEFAULT_STALL_SECONDS * UINT64_C(1000000000);
    return arguments_seconds(arguments, OPTION_SECONDS, &stress->duration_ns) &&
           arguments_seconds(arguments, OPTION_STALL_SECONDS, &stress->stall_ns) &&
           arguments_number(arguments, OPTION_SEED, 0, INT64_MAX, &stress->seed) &&
           arguments_number(arguments, OPTION_KILLS, 1, INT64_MAX, &stress->kill_target);
}

/* ---- The directory ---- */

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void) status, (void) type, (void) walk;
    return remove(path);
}

static void
site_remove(const struct site *site)
{
    const char *tree = site->is_temporary ? site->dir : site->data;

    if (nftw(tree, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0)
        print_note("cannot remove %s: %s", tree, strerror(errno));
}

static int
site_make(struct site *site, const struct arguments *arguments)
{
    const char *parent = getenv("TMPDIR");
    const char *base = arguments->dir_given ? arguments->dir : parent && *parent ? parent : "/tmp";

    site->is_temporary = !arguments->dir_given;
    if (snprintf(site->dir, sizeof site->dir, "%s%s", base, site->is_temporary ? "/pinpool-XXXXXX" : "") >=
        (int) sizeof site->dir)
        return print_failure("the directory's name is too long");
    if (site->is_temporary ? !mkdtemp(site->dir) : mkdir(site->dir, 0700) != 0 && errno != EEXIST)
        return print_failure("cannot make %s: %s", site->dir, strerror(errno));
    (void) snprintf(site->data, sizeof site->data, "%s/%s", site->dir, data_template);
    if (mkdtemp(site->data))
        return EXIT_OK;
    print_note("cannot make a directory in %s: %s", site->dir, strerror(errno));
    if (site->is_temporary)
        rmdir(site->dir);
    return EXIT_FAILED;
}

/* ---- Settings ---- */

/* Without a pinpool.conf: sizes so small that evictions, segment splits and checkpoints are common. */
static const char **
list_settings(const struct arguments *arguments, int dir_fd)
{
    size_t count = 0;

    while (arguments->settings[count])
        count++;

    const char **settings = calloc(count + 5, sizeof *settings);
    const char **next = settings;

    if (!settings)
        return NULL;
    if (faccessat(dir_fd, "pinpool.conf", F_OK, 0) != 0) {
        *next++ = "shared_buffers=8MB";
        *next++ = "segment_size=1MB";
        *next++ = "max_wal_size=16MB";
        if (arguments->options[OPTION_RESIZE])
            *next++ = "max_shared_buffers=64MB";
    }
    memcpy(next, arguments->settings, count * sizeof *settings);
    return settings;
}

/* *list is for the caller to free, also after a failure. */
static int
load_settings(const struct arguments *arguments, const char *dir, const char ***list,
              struct settings *settings)
{
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (dir_fd < 0)
        return print_failure("cannot open %s: %s", dir, strerror(errno));
    *list = list_settings(arguments, dir_fd);

    int status = *list ? settings_load(settings, dir_fd, dir, *list) : -ENOMEM;

    close(dir_fd);
    if (status != 0)
        return *list ? print_pool_failure() : print_failure("out of memory");
    return settings->private_pool ? print_failure("the test writes and attaches, so it needs private=off")
                                  : EXIT_OK;
}

/* ---- The run ---- */

static void
shelves_make(struct board *board, const char *subdirectory)
{
    for (int i = 0; i < SHELVES; i++) {
        struct shelf *shelf = &board->shelves[i];

        for (int name = 0; name < SHELF_NAMES; name++)
            (void) snprintf(shelf->paths[name], sizeof shelf->paths[name], "%.*s/shelf-%d%c",
                            (int) strlen(data_template), subdirectory, i, 'a' + name);
        shelf->format = i == SHELVES - 1 ? PP_SEGMENTED : 0;
        shelf->page_bytes = board->settings.page_size;
    }
}

static void
journals_make(struct board *board, const char *subdirectory)
{
    for (int i = 0; i < JOURNALS; i++) {
        struct journal *journal = &board->journals[i];

        (void) snprintf(journal->path, sizeof journal->path, "%.*s/journal-%d", (int) strlen(data_template),
                        subdirectory, i);
        journal->format = i == JOURNALS - 1 ? PP_SEGMENTED : 0;
    }
}

/* Lasts until the process exits. The files together are four times the pool, and more than it can grow to. */
static struct board *
board_make(const struct site *site, const struct settings *settings, int jobs, bool resizing)
{
    static const char *const names[STRESS_FILES] = {"plain", "segmented"};
    static const unsigned formats[STRESS_FILES] = {0, PP_SEGMENTED | PP_CHECKSUM};
    pp_block pages = 2 * (pp_block) settings->shared_buffers;

    if (resizing && pages < settings_capacity(settings) / 8 * 5)
        pages = settings_capacity(settings) / 8 * 5;
    if (pages < MIN_FILE_PAGES)
        pages = MIN_FILE_PAGES;
    if (pages > MAX_FILE_BYTES / settings->page_size)
        pages = MAX_FILE_BYTES / settings->page_size;

    size_t entries = pages + STRESS_GROWTH_PAGES;
    size_t bytes = sizeof(struct board) + (size_t) jobs * sizeof(struct seat) +
                   STRESS_FILES * entries * sizeof(struct ledger_entry);
    struct board *board = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (board == MAP_FAILED)
        return NULL;
    board->dir = site->dir;
    board->settings = *settings;
    board->jobs = jobs;
    board->resizing = resizing;
    shelves_make(board, strrchr(site->data, '/') + 1);
    journals_make(board, strrchr(site->data, '/') + 1);
    board->ledger = (struct ledger_entry *) &board->seats[jobs];
    board->ledger_entries = STRESS_FILES * entries;
    for (int i = 0; i < STRESS_FILES; i++) {
        struct stress_file *file = &board->files[i];

        (void) snprintf(file->path, sizeof file->path, "%.*s/%s", (int) strlen(data_template),
                        strrchr(site->data, '/') + 1, names[i]);
        file->format = formats[i];
        file->usable_bytes = settings->page_size - (formats[i] & PP_CHECKSUM ? PAGE_CHECKSUM_BYTES : 0);
        file->initial_pages = file->known_pages = pages;
        file->ledger = board->ledger + (size_t) i * entries;
    }
    board->acknowledged = horizon_now(board);
    return board;
}

static int
run_rounds(struct stress *stress, const struct arguments *arguments, const struct site *site,
           const struct settings *settings)
{
    int jobs = arguments->jobs ? arguments->jobs : DEFAULT_JOBS;
    bool killing = arguments->options[OPTION_KILL] || arguments->options[OPTION_KILLS];
    uint32_t slots = (uint32_t) (killing ? 2 * jobs + 1 : jobs + 1);

    if (settings->max_backends < slots)
        return print_failure("a test of %d backends needs max_backends=%u or more", jobs, slots);
    stress->board = board_make(site, settings, jobs, arguments->options[OPTION_RESIZE] != NULL);
    if (!stress->board)
        return print_failure("out of memory");
    stress->board->killing = killing;
    stress->board->logged = arguments->options[OPTION_LOGGED] != NULL;
    stress->random = stress->seed;
    if (!stress_files_create(stress->board) || !stress_round(stress))
        return EXIT_FAILED;
    while (stress->problem_count == 0 && (stress->has_crashed || stress_progress(stress, 0) < 1))
        if (!stress_round(stress))
            stress_problem(stress, "the pool did not start again");
    return stress_report(stress, arguments->json);
}

static int
stress_test(const struct arguments *arguments)
{
    struct stress stress = {0};
    struct settings settings = {0};
    const char **list = NULL;
    struct site site;

    if (!read_options(arguments, &stress))
        return EXIT_MISUSE;
    end_early_on_signals();
    if (site_make(&site, arguments) != EXIT_OK)
        return EXIT_FAILED;

    int code = load_settings(arguments, site.dir, &list, &settings);

    stress.settings = list;
    stress.problems = json_array();
    if (code == EXIT_OK)
        code = run_rounds(&stress, arguments, &site, &settings);
    if (stress.problem_count > 0)
        print_note("the files and the log are kept in %s", site.dir);
    else
        site_remove(&site);
    json_decref(stress.problems);
    free(list);
    return code;
}

const struct command stress_command = {
    .name = "stress",
    .summary = "load a pool of its own, and verify every byte",
    .details = "Runs N backends (default: 4), forked and attached, that mix reads, streams,\n"
               "edits of several pages, extends, syncs, truncates, renames and unlinks on\n"
               "self-checking files. Then verifies them from disk. Exits with 1 on a wrong byte,\n"
               "size or name, an error, a leak or a stall, and then keeps the files.\n"
               "\n"
               "With --logged the files are logged, and transactions must prove serializable.\n"
               "Kills then hit the WAL writer and the whole pool too, and each recovery must\n"
               "give a prefix of the commits that holds all acknowledged ones.\n"
               "\n"
               "With --resize the pool keeps growing and shrinking, between 16 pages and\n"
               "max_shared_buffers. Some of those changes are given up half way.\n"
               "\n"
               "It starts its own pool: in DIR, or without -D in a temporary directory. Unless\n"
               "there is a pinpool.conf, shared_buffers starts as 8MB, segment_size as 1MB,\n"
               "max_wal_size as 16MB and, with --resize, max_shared_buffers as 64MB.",
    .example = "pinpool stress -j 8 --seconds 30 --kill -c shared_buffers=128kB",
    .takes = TAKES_SETTINGS | TAKES_JOBS | TAKES_JSON | NEEDS_NO_DIR,
    .options = {[OPTION_SECONDS] = {"seconds", "S", "how long to work (default: 10; with --kills, no limit)",
                                    0},
                [OPTION_SEED] = {"seed", "X", "the seed of every random choice", 0},
                [OPTION_KILL] = {"kill", NULL, "SIGKILL its backends and the pool's workers at random", 0},
                [OPTION_KILLS] = {"kills", "N", "the same, and stop after N kills", 0},
                [OPTION_STALL_SECONDS] = {"stall-seconds", "S", "how long a wait is a stall (default: 30)",
                                          0},
                [OPTION_LOGGED] = {"logged", NULL, "use transactions on logged files", 0},
                [OPTION_RESIZE] = {"resize", NULL, "grow and shrink the pool meanwhile", 0}},
    .run = stress_test,
};
