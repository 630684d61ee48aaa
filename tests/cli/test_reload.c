/* test_reload.c - pinpool reload, SIGHUP, and settings --sources. */
#include "tests/support/puppet.h"

#include "bufmgr/stream.h"
#include "proc/inspect.h"
#include "tests/support/command.h"
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define POOL(...) SETTINGS("shared_buffers=256", "max_backends=8", "huge_pages=off", __VA_ARGS__)

enum {
    PAGE = 8192,
    PAGES = 64
};

static const char *
setting(const char *name)
{
    return member_string(outcome_json(pinpool_ok("settings", "--json")), name);
}

/* Its value, source, pending value and pending source. */
static const char *
sources(const char *name)
{
    static char text[256];
    json_t *rows = outcome_json(pinpool_ok("settings", "--sources", "--json"));
    const json_t *row = json_array_get(rows, (size_t) settings_find(name));
    bool pending = !json_is_null(json_object_get(row, "pending"));

    ck_assert_str_eq(member_string(row, "name"), name);
    (void) snprintf(text, sizeof text, "%s %s %s %s", member_string(row, "value"),
                    member_string(row, "source"), pending ? member_string(row, "pending") : "-",
                    pending ? member_string(row, "pending_source") : "-");
    return text;
}

/* Returns how many there are, and the pid of the last. */
static int
io_workers(pid_t *last)
{
    struct inspector *inspector;
    struct process_info process;
    struct pool_info pool;
    int count = 0;

    assert_ok(inspect_open(NULL, &inspector));
    inspect_pool(inspector, &pool);
    for (uint32_t slot = 0; slot < pool.all_slots; slot++) {
        if (inspect_process(inspector, slot, &process) && strcmp(process.role, "io worker") == 0 &&
            !member_is_deputy_slot(&stage->pool.member, slot)) {
            *last = process.pid;
            count++;
        }
    }
    inspect_close(inspector);
    return count;
}

static void
write_pages(pp_file *file, int filling)
{
    static char bytes[PAGES * PAGE];

    memset(bytes, filling, sizeof bytes);
    ck_assert_msg(pp_pwrite(file, bytes, sizeof bytes, 0) == sizeof bytes, "%s", pp_errmsg());
}

START_TEST(it_says_what_changed_and_what_needs_a_restart)
{
    write_text("pinpool.conf", "max_files = 50\nwal_delay = 1s\nio_method = auto\n");
    pool_start(POOL("lock_timeout=5s"));
    ck_assert_str_eq(pinpool_ok("reload").out, "");
    write_text("pinpool.conf", "lock_timeout = 1s\nmax_files = 60\ncheckpoint_timeout = 1h\n");
    ck_assert_str_eq(pinpool_ok("reload", "-c", "io_max_concurrency=65").out,
                     "checkpoint_timeout = 1h\nwal_delay = 200ms\n"
                     "max_files = 60  # needs a restart\nio_max_concurrency = 65  # needs a restart\n");
    ck_assert_str_eq(sources("lock_timeout"), "5s -c - -");
    ck_assert_str_eq(sources("wal_delay"), "200ms default - -");
    ck_assert_str_eq(sources("checkpoint_timeout"), "1h pinpool.conf:3 - -");
    ck_assert_str_eq(sources("max_files"), "50 pinpool.conf:1 60 pinpool.conf:2");
    ck_assert_str_eq(sources("io_max_concurrency"), "64 default 65 -c");

    pinpool_ok("restart");
    ck_assert_str_eq(sources("io_max_concurrency"), "65 -c - -");
    assert_contains(pinpool_ok("reload", "--reset").out, "io_max_concurrency = 64\nlock_timeout = 1s\n");
    pinpool_ok("stop");
}
END_TEST

START_TEST(a_pending_setting_that_cannot_start_does_not_leave_the_pool_down)
{
    pool_start(POOL("max_files=8"));
    pinpool_ok("reload", "-c", "shared_buffers=7TB", "-c", "segment_size=1MB", "-c", "lock_timeout=3s");
    assert_contains(program_exits(1, build_path("pinpool"), "restart"), "started again with its earlier");
    ck_assert_str_eq(sources("shared_buffers"), "2MB -c - -");
    ck_assert_str_eq(sources("segment_size"), "1GB default - -");
    ck_assert_str_eq(sources("lock_timeout"), "3s -c - -");
    pinpool_ok("stop");
}
END_TEST

static bool
has_begun_to_launch(pid_t pid)
{
    char path[64];

    (void) snprintf(path, sizeof path, "/proc/%d/status", pid);

    const char *blocked = strstr(program_exits(0, "cat", path), "SigBlk:");

    return strtoull(blocked + strlen("SigBlk:"), NULL, 16) >> (SIGXFSZ - 1) & 1;
}

/* Its socket has a name a moment before it takes connections, so that name is no sign. */
static bool
is_answering(void)
{
    const char *const status[] = {build_path("pinpool"), "status", NULL};

    return command_finish(program_start(status, true)).code == 0;
}

/* It waits for the directory's lock here, as it might for a long recovery. */
START_TEST(sighup_does_not_end_a_pool_that_is_still_starting)
{
    int lock = open(".", O_RDONLY | O_CLOEXEC);

    write_text("pinpool.conf", "shared_buffers = 16\n");
    ck_assert_int_eq(flock(lock, LOCK_EX), 0);

    struct running_command start =
        program_start((const char *const[]){build_path("pinpool"), "start", "--foreground", NULL}, true);

    await_that(has_begun_to_launch(start.pid));
    ck_assert(kill(start.pid, SIGHUP) == 0 && close(lock) == 0);
    await_that(is_answering() || process_state(start.pid) == 'Z');
    pinpool_ok("stop");
    ck_assert_int_eq(command_finish(start).code, 0);
}
END_TEST

START_TEST(a_pending_page_size_does_not_rescale_other_sizes)
{
    pool_start(SETTINGS("shared_buffers=1MB"));
    ck_assert_str_eq(pinpool_ok("reload", "-c", "page_size=4kB", "-c", "io_combine_limit=64kB", "-c",
                                "wal_buffer_size=1MB")
                         .out,
                     "io_combine_limit = 64kB\npage_size = 4kB  # needs a restart\nwal_buffer_size = 1MB  # "
                     "needs a restart\n");
    pool_stop();
}
END_TEST

START_TEST(a_bad_setting_changes_nothing)
{
    pool_start(POOL("max_files=8"));
    write_text("pinpool.conf", "lock_timeout = 1s\n\nio_workers = 99\n");
    assert_contains(pinpool_exits(1, "reload", "-c", "wal_delay=1s").err,
                    "pinpool.conf, line 3: io_workers = 99");
    write_text("pinpool.conf", "");
    assert_contains(pinpool_exits(1, "reload", "-c", "wal_delay=1s", "-c", "wal_dely=1").err,
                    "\"wal_delay\"");
    ck_assert_str_eq(pinpool_ok("reload").out, "");
    ck_assert_str_eq(setting("lock_timeout"), "0");
    ck_assert_str_eq(setting("wal_delay"), "200ms");
    pool_stop();
}
END_TEST

START_TEST(sighup_wakes_the_checkpointer_and_the_idle_timer)
{
    pid_t launcher = pool_start(POOL("max_files=8"));
    pp_backend *backend = pool_attach();
    pp_file *file;

    assert_ok(pp_open(backend, "data", PP_CREATE, &file));
    write_pages(file, 1);
    write_text("pinpool.conf", "checkpoint_timeout = 10ms\nidle_timeout = 1ms\n");
    ck_assert_int_eq(kill(launcher, SIGHUP), 0);
    pool_await_stat("dirty_buffers", 0);
    assert_ok(pp_detach(backend));
    child_join(launcher);
}
END_TEST

START_TEST(a_stopped_backend_holds_nothing_up_and_has_the_new_value_unless_it_set_its_own)
{
    stage_set_up();

    struct puppet *holder = puppet_new();
    struct puppet *plain = puppet_new();
    struct puppet *patient = puppet_new();

    puppet_do(holder, MOVE(EDIT, 0));
    puppet_do(patient, MOVE(SET_TIMEOUT, 0));
    ck_assert_int_eq(kill(plain->pid, SIGSTOP), 0);
    pinpool_ok("reload", "-c", "lock_timeout=1ms");
    ck_assert_int_eq(kill(plain->pid, SIGCONT), 0);
    puppet_block(patient, MOVE(EDIT, 0));
    puppet_start(plain, MOVE(EDIT, 0));
    ck_assert_int_eq(puppet_result(plain), -ETIMEDOUT);
    puppet_do(holder, MOVE(LET_GO));
    assert_ok(puppet_result(patient));
    stage_tear_down();
}
END_TEST

START_TEST(the_io_limits_apply_to_the_next_reads_and_writes)
{
    struct io_mode mode;
    pp_stream *stream;
    pp_file *file;
    char last;

    if (!io_mode_get(_i, &mode))
        return;
    pool_start(POOL(mode.method, mode.direct, "io_combine_limit=1"));

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "data", PP_CREATE, &file));
    write_pages(file, 7);
    pinpool_ok("reload", "-c", "io_combine_limit=32", "-c", "io_max_concurrency=1", "-c",
               "effective_io_concurrency=5");
    assert_ok(pp_evict(file));
    ck_assert_uint_eq(pool_stat("writes"), PAGES / 32);
    assert_ok(pp_stream_range(file, 0, PAGES, 0, &stream));
    ck_assert(backend->pool.bufmgr.streams->combine_limit == 32 &&
              backend->pool.bufmgr.streams->max_ios == 1);
    ck_assert(pp_pread(file, &last, 1, PAGES * PAGE - 1) == 1 && last == 7);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

static int
write_and_read_back(void *stop)
{
    pp_backend *backend = pool_attach();
    pp_file *file;
    char last;

    assert_ok(pp_open(backend, "busy", PP_CREATE, &file));
    for (int round = 0; !word_load(stop); round = (round + 1) % 100) {
        write_pages(file, round);
        assert_ok(pp_sync(file));
        assert_ok(pp_evict(file));
        ck_assert_int_ge(pp_prefetch(file, 0, PAGES), 0);
        ck_assert(pp_pread(file, &last, 1, PAGES * PAGE - 1) == 1 && last == round);
    }
    return pp_detach(backend);
}

START_TEST(io_workers_come_and_go_under_load)
{
    static const int counts[] = {5, 1, 32, 2, 4};
    AO_t *stop = shared_alloc(sizeof *stop);
    pid_t worker = 0;

    stage_start(POOL("io_workers=3"));

    pid_t load = child_start(write_and_read_back, stop);

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        char option[32];

        (void) snprintf(option, sizeof option, "io_workers=%d", counts[i]);
        pinpool_ok("reload", "-c", option);
        ck_assert_int_eq(io_workers(&worker), counts[i]);
    }
    ck_assert_uint_eq(pool_stat("workers_restarted"), 0);
    ck_assert_int_eq(kill(worker, SIGKILL), 0);
    pool_await_stat("workers_restarted", 1);
    while (io_workers(&worker) != 4)
        test_pause();
    word_store(stop, true);
    child_join(load);
    stage_tear_down();
}
END_TEST

START_TEST(a_change_that_is_held_up_says_why_and_can_be_given_up)
{
    struct stat said = {0};
    pid_t worker = 0;

    stage_start(POOL("io_workers=2"));
    io_workers(&worker);
    ck_assert_int_eq(kill(worker, SIGSTOP), 0);

    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "io_workers=1"));

    while (fstat(reload.err_fd, &said) == 0 && said.st_size == 0)
        test_pause();
    ck_assert_str_eq(sources("io_workers"), "2 -c 1 -c");
    ck_assert_int_eq(kill(reload.pid, SIGTERM), 0);
    assert_contains(command_finish(reload).err, "waiting for io worker");
    ck_assert_str_eq(pinpool_ok("reload").out, "");
    ck_assert_str_eq(sources("io_workers"), "2 -c - -");
    ck_assert_int_eq(kill(worker, SIGCONT), 0);
    stage_tear_down();
}
END_TEST

static uint64_t
log_bytes(void)
{
    uint64_t total = 0;
    struct stat file;
    glob_t found;

    ck_assert_int_eq(glob("pinpool.wal/[0-9a-f]*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        total += stat(found.gl_pathv[i], &file) == 0 && S_ISREG(file.st_mode) ? (uint64_t) file.st_size : 0;
    globfree(&found);
    return total;
}

START_TEST(the_log_shrinks_to_a_lower_bound_and_still_recovers)
{
    static char whole[2 * PAGES * PAGE];
    pp_file *file;

    pool_start(SETTINGS("shared_buffers=8MB"));

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "data", PP_CREATE | PP_LOGGED, &file));
    for (int round = 0; round < 8; round++)
        write_pages(file, round);
    ck_assert_uint_gt(log_bytes(), 4 << 20);
    pinpool_ok("reload", "-c", "max_wal_size=1MB");
    assert_ok(pp_begin(backend, 0));
    ck_assert_int_eq(pp_pwrite(file, memset(whole, 1, sizeof whole), sizeof whole, 0), sizeof whole);
    assert_fails(pp_commit(backend), E2BIG, "max_wal_size");
    for (int round = 0; round < 100 && log_bytes() > 1 << 20; round++)
        write_pages(file, round);
    ck_assert_uint_le(log_bytes(), 1 << 20);
    write_pages(file, 19);
    assert_ok(pp_await(backend, PP_LATEST, 0));
    assert_ok(pp_detach(backend));
    pinpool_ok("stop", "-m", "immediate");
    pool_start(SETTINGS("shared_buffers=8MB"));
    backend = pool_attach();
    assert_ok(pp_open(backend, "data", PP_RDONLY, &file));
    ck_assert(pp_pread(file, whole, sizeof whole, 0) == sizeof whole / 2 &&
              whole[sizeof whole / 2 - 1] == 19);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("reload");
    TCase *tests = test_case(suite, "reload");

    tcase_add_test(tests, it_says_what_changed_and_what_needs_a_restart);
    tcase_add_test(tests, a_pending_setting_that_cannot_start_does_not_leave_the_pool_down);
    tcase_add_test(tests, sighup_does_not_end_a_pool_that_is_still_starting);
    tcase_add_test(tests, a_pending_page_size_does_not_rescale_other_sizes);
    tcase_add_test(tests, a_bad_setting_changes_nothing);
    tcase_add_test(tests, sighup_wakes_the_checkpointer_and_the_idle_timer);
    tcase_add_test(tests, a_stopped_backend_holds_nothing_up_and_has_the_new_value_unless_it_set_its_own);
    tcase_add_loop_test(tests, the_io_limits_apply_to_the_next_reads_and_writes, 0, IO_MODES);
    tcase_add_test(tests, io_workers_come_and_go_under_load);
    tcase_add_test(tests, a_change_that_is_held_up_says_why_and_can_be_given_up);
    tcase_add_test(tests, the_log_shrinks_to_a_lower_bound_and_still_recovers);
    return suite;
}
