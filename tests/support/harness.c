/* harness.c - a test program's main(), its directories and its children. */
#include "tests/support/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HANG_SECONDS = 120,
    KEPT_PATHS = 8
};

static char root[PATH_MAX / 2];
static char dir[PATH_MAX];

static void
enter_new_directory(void)
{
    (void) snprintf(dir, sizeof dir, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(dir));
    ck_assert_int_eq(chdir(dir), 0);
    ck_assert_int_eq(setenv("PINPOOL_DIR", dir, 1), 0);
}

TCase *
test_case(Suite *suite, const char *name)
{
    TCase *tcase = tcase_create(name);

    tcase_add_checked_fixture(tcase, enter_new_directory, NULL);
    tcase_set_timeout(tcase, HANG_SECONDS);
    suite_add_tcase(suite, tcase);
    return tcase;
}

bool
test_has_nets(void)
{
#ifdef PINPOOL_NO_NETS
    (void) fprintf(stderr, "skipped: %s needs the nets\n", tcase_name());
    return false;
#else
    return true;
#endif
}

const char *
test_dir(void)
{
    return dir;
}

static const char *
joined(const char *tree, const char *relative)
{
    static char paths[KEPT_PATHS][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % KEPT_PATHS];

    (void) snprintf(path, PATH_MAX, "%s/%s", tree, relative);
    return path;
}

const char *
source_path(const char *relative)
{
    return joined(SOURCE_DIR, relative);
}

const char *
build_path(const char *relative)
{
    return joined(BUILD_DIR, relative);
}

uint64_t
test_seed(uint64_t fallback)
{
    const char *text = getenv("PINPOOL_TEST_SEED");

    return text ? strtoull(text, NULL, 0) : fallback;
}

/* SplitMix64. */
uint64_t
test_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15U;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

void
assert_failure(const char *call, long long status, int code, const char *text, const char *file, int line)
{
    ck_assert_msg(status == -code && strstr(pp_errmsg(), text), "%s:%d: %s gave %lld \"%s\", not %d \"%s\"",
                  file, line, call, status, pp_errmsg(), -code, text);
}

char
process_state(pid_t pid)
{
    char text[128];

    (void) snprintf(text, sizeof text, "/proc/%d/stat", pid);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text);
    const char *name_end = length > 0 ? memrchr(text, ')', (size_t) length) : NULL;

    if (fd >= 0)
        close(fd);
    if (!name_end)
        return 'X';
    return name_end[2];
}

/*
 * AddressSanitizer's allocator does not prepare for a fork, so a child hangs if another thread was inside it.
 * The SQLite extension's thread is there as it starts and ends. A test's own threads may never rest.
 */
static void
let_other_threads_settle(void)
{
#ifdef __SANITIZE_ADDRESS__
    glob_t threads;

    if (glob("/proc/self/task/*", 0, NULL, &threads) != 0)
        return;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t thread = (pid_t) strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);

        for (int left = 1000; left > 0 && thread != gettid() && process_state(thread) == 'R'; left--)
            test_pause();
    }
    globfree(&threads);
#endif
}

pid_t
child_start(int (*fn)(void *arg), void *arg)
{
    let_other_threads_settle();

    pid_t child = fork();

    ck_assert_int_ge(child, 0);
    if (child == 0)
        _exit(fn(arg));
    return child;
}

void
child_join(pid_t child)
{
    int status;

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == 0, "a child ended with status %#x", status);
}

void
child_kill(pid_t child)
{
    ck_assert_int_eq(kill(child, SIGKILL), 0);
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

void *
shared_alloc(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    ck_assert_ptr_ne(memory, MAP_FAILED);
    return memory;
}

void
test_pause(void)
{
    usleep(200);
}

void
write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    ck_assert_msg(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static uint64_t
pattern_word(pp_block block, size_t word)
{
    return (block + 1) << 16 | word;
}

void
pattern_fill(void *page, size_t page_bytes, pp_block block)
{
    uint64_t *words = page;

    for (size_t i = 0; i < page_bytes / sizeof *words; i++)
        words[i] = pattern_word(block, i);
}

bool
pattern_matches(const void *page, size_t page_bytes, pp_block block)
{
    const uint64_t *words = page;

    for (size_t i = 0; i < page_bytes / sizeof *words; i++)
        if (words[i] != pattern_word(block, i))
            return false;
    return true;
}

void
pattern_file(const char *path, size_t page_bytes, pp_block first, pp_block count)
{
    FILE *file = fopen(path, "we");
    void *page = malloc(page_bytes);

    ck_assert(file && page);
    for (pp_block block = first; block < first + count; block++) {
        pattern_fill(page, page_bytes, block);
        if (fwrite(page, page_bytes, 1, file) != 1)
            ck_abort_msg("cannot write %s", path);
    }
    free(page);
    ck_assert_int_eq(fclose(file), 0);
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void) status, (void) type, (void) walk;
    return remove(path);
}

void
children_kill_all(void)
{
    char path[64];
    char pids[32];

    (void) snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    for (;;) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t length = fd < 0 ? 0 : read(fd, pids, sizeof pids - 1);

        if (fd >= 0)
            close(fd);
        if (length <= 0)
            return;
        pids[length] = '\0';

        pid_t orphan = (pid_t) strtol(pids, NULL, 10);

        kill(orphan, SIGKILL);
        waitpid(orphan, NULL, 0);
    }
}

int
main(void)
{
    const char *temporary = getenv("TMPDIR");

    (void) snprintf(root, sizeof root, "%s/pinpool-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(root) || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
        perror(root);
        return EXIT_FAILURE;
    }

    SRunner *runner = srunner_create(test_suite());

    srunner_run_all(runner, CK_ENV);

    int failed = srunner_ntests_failed(runner);

    srunner_free(runner);
    /* Orphans of the tests come to this process. Those of a daemon's own session would outlive it. */
    children_kill_all();
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
