/* test_supervision.c - the launcher as the machine sees it: its memory, its use of a processor, its children.
 */
#include "proc/control.h"
#include "shmem/memory.h"
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    COLLAPSE_ADVICE = 25
};

static struct faults {
    AO_t collapse_does_nothing, workers_cannot_join, accept_fails;
    AO_t polls, accepts;
} * faults;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(madvise) __real_madvise, __wrap_madvise;
__typeof__(ppoll) __real_ppoll, __wrap_ppoll;
__typeof__(pool_join) __real_pool_join, __wrap_pool_join;
int __real_accept4(int fd, void *address, void *length, int flags);
int __wrap_accept4(int fd, void *address, void *length, int flags);

/* As a kernel answers whose huge pages are larger than the range. */
int
__wrap_madvise(void *address, size_t bytes, int advice)
{
    return advice == COLLAPSE_ADVICE && faults->collapse_does_nothing
               ? 0
               : __real_madvise(address, bytes, advice);
}

int
__wrap_ppoll(struct pollfd *polls, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    word_add(&faults->polls, 1);
    return __real_ppoll(polls, count, timeout, mask);
}

int
__wrap_accept4(int fd, void *address, void *length, int flags)
{
    word_add(&faults->accepts, 1);
    errno = ENOMEM;
    return word_load(&faults->accept_fails) ? -1 : __real_accept4(fd, address, length, flags);
}

int
__wrap_pool_join(struct pool *self, uint32_t slot)
{
    if (slot != CHECKPOINTER_SLOT || !faults->workers_cannot_join)
        return __real_pool_join(self, slot);
    return faults->workers_cannot_join == SIGKILL ? raise(SIGKILL) : fail_os(ENOMEM, "no room for it");
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
share_faults(void)
{
    faults = shared_alloc(sizeof *faults);
}

static const char *
proc_file(pid_t pid, const char *name)
{
    static char text[8192];

    (void) snprintf(text, sizeof text, "/proc/%d/%s", pid, name);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, text, sizeof text - 1);

    ck_assert_int_gt(length, 0);
    text[length] = '\0';
    close(fd);
    return text;
}

static int
do_nothing(pp_backend *backend, int index, void *arg)
{
    (void) backend, (void) arg;
    return index;
}

START_TEST(a_start_fails_with_the_reason_why_a_worker_cannot_run)
{
    faults->workers_cannot_join = _i ? SIGKILL : true;
    assert_fails(pp_run(test_dir(), SMALL_POOL("io_method=auto"), 1, do_nothing, NULL),
                 _i ? ESHUTDOWN : ENOMEM,
                 _i ? "a worker that was starting died" : "a worker cannot start: no room for it");
    ck_assert_int_ne(access(SOCKET_NAME, F_OK), 0);
}
END_TEST

START_TEST(workers_have_names)
{
    pool_start(SMALL_POOL("io_method=sync"));

    pp_backend *backend = pool_attach();
    char title[512];

    worker_replace(backend, FILE_WORKER_SLOT);
    worker_await_idle(backend, FILE_WORKER_SLOT);
    ck_assert_str_eq(proc_file(slot_pid(backend, IO_WORKER_SLOT), "comm"), "pinpool-io\n");
    ck_assert_str_eq(proc_file(slot_pid(backend, FILE_WORKER_SLOT), "comm"), "pinpool-file\n");
    (void) snprintf(title, sizeof title, "pinpool: checkpointer in %s", test_dir());
    ck_assert_str_eq(proc_file(slot_pid(backend, CHECKPOINTER_SLOT), "cmdline"), title);
    pp_detach(backend);
    pool_stop();
}
END_TEST

enum {
    LARGE_BLOCKS = 8192, /* 32MB */
    EDIT_STRIDE = 16
};

static long
resident_shared_megabytes(pid_t pid)
{
    const char *found = strstr(proc_file(pid, "status"), "RssShmem:");

    ck_assert_ptr_nonnull(found);
    return strtol(found + strlen("RssShmem:"), NULL, 10) >> 10;
}

static int
edit_all_over(pp_backend *backend, pp_file *file)
{
    pp_page page;
    int status = 0;

    (void) backend;
    for (pp_block block = 0; status == 0 && block < LARGE_BLOCKS; block++)
        status = block % EDIT_STRIDE ? pp_pread(file, &page, 1, block * SMALL_PAGE) != 1
                                     : word_begin_edit(file, block, 1, &page);
    return status;
}

/* The OOM killer goes by resident size. */
START_TEST(the_pages_do_not_count_as_the_launcher_s_even_after_it_has_undone_edits_in_them)
{
    pid_t launcher = pool_start(SMALL_POOL("shared_buffers=32MB", "huge_pages=try"));

    ck_assert_int_lt(resident_shared_megabytes(launcher), 12);
    zero_file("data", LARGE_BLOCKS);
    child_kill(actor_run(edit_all_over).pid);
    pool_await_stat("backends", 0);
    assert_ok(control_checkpoint(test_dir()));
    ck_assert_int_lt(resident_shared_megabytes(launcher), 12);
    pool_stop();
}
END_TEST

START_TEST(a_collapse_that_allocates_nothing_is_not_believed)
{
    struct conversation conversation;
    struct description description;
    struct stat segment;

    faults->collapse_does_nothing = true;
    assert_fails(pp_run(test_dir(), SMALL_POOL("huge_pages=on"), 1, do_nothing, NULL), ENOTSUP,
                 "huge_pages=try");
    pool_start(SMALL_POOL("huge_pages=try"));
    assert_ok(protocol_order(&conversation, test_dir(), ORDER_INSPECT));
    ck_assert_int_eq(fstat(conversation.fds[0], &segment), 0);
    assert_ok(control_describe(test_dir(), &description));
    ck_assert_uint_ge(segment.st_blocks * S_BLKSIZE,
                      fields_number(&description.fields, "shared_memory_bytes"));
    protocol_hang_up(&conversation);
    pool_stop();
}
END_TEST

START_TEST(a_refusal_for_memory_names_the_setting_that_would_help)
{
    if (memory_room("/proc").bytes > (uint64_t) 256 << 30) {
        (void) fprintf(stderr, "skipped: the largest edit logs fit in this machine\n");
        return;
    }
    assert_fails(pp_run(test_dir(), SETTINGS("page_size=64kB", "max_backends=1024", "edit_log_size=256MB"), 1,
                        do_nothing, NULL),
                 ENOMEM, "lower max_backends, edit_log_size");
}
END_TEST

/* A launcher that spins needs a microsecond for each turn. No load on the machine can make one that pauses
 * faster. */
static void
assert_pauses_between_turns(AO_t *turns)
{
    uint64_t began = clock_now();
    AO_t before = word_load(turns);

    await_that(word_load(turns) >= before + 8);
    ck_assert_uint_ge((clock_now() - began) / (word_load(turns) - before), 5 * NS_PER_MS);
}

START_TEST(a_launcher_whose_poll_fails_neither_spins_nor_stops_working)
{
    zero_file("data", 1);

    pid_t launcher = pool_start(SMALL_POOL("io_method=sync"));
    struct actor actor = actor_run(act_by_syncing);
    pp_backend *backend = pool_attach();
    struct rlimit files;

    ck_assert_int_eq(prlimit(launcher, RLIMIT_NOFILE, NULL, &files), 0);
    ck_assert_int_eq(prlimit(launcher, RLIMIT_NOFILE, &(struct rlimit){2, files.rlim_max}, NULL), 0);
    child_kill(actor.pid);
    assert_pauses_between_turns(&faults->polls);
    await_that(backend_figure(backend, "backends_reclaimed") == 1);
    pp_detach(backend);
    ck_assert_int_eq(kill(launcher, SIGTERM), 0);
    child_join(launcher);
}
END_TEST

static int
ask_for_a_checkpoint(void *arg)
{
    (void) arg;
    return control_checkpoint(test_dir()) != 0;
}

START_TEST(a_launcher_whose_accept_fails_does_not_spin)
{
    pool_start(SMALL_POOL("io_method=sync"));
    word_store(&faults->accept_fails, true);

    pid_t asker = child_start(ask_for_a_checkpoint, NULL);

    assert_pauses_between_turns(&faults->accepts);
    word_store(&faults->accept_fails, false);
    child_join(asker);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("supervision");
    TCase *tcase = test_case(suite, "supervision");

    tcase_add_checked_fixture(tcase, share_faults, NULL);
    tcase_add_loop_test(tcase, a_start_fails_with_the_reason_why_a_worker_cannot_run, 0, 2);
    tcase_add_test(tcase, workers_have_names);
    tcase_add_test(tcase, the_pages_do_not_count_as_the_launcher_s_even_after_it_has_undone_edits_in_them);
    tcase_add_test(tcase, a_collapse_that_allocates_nothing_is_not_believed);
    tcase_add_test(tcase, a_refusal_for_memory_names_the_setting_that_would_help);
    tcase_add_test(tcase, a_launcher_whose_poll_fails_neither_spins_nor_stops_working);
    tcase_add_test(tcase, a_launcher_whose_accept_fails_does_not_spin);
    return suite;
}
