/* test_resize.c - pinpool reload -c shared_buffers=..., while the pool is in use. */
#include "tests/support/puppet.h"

#include "bufmgr/open_file.h"
#include "bufmgr/vacate.h"
#include "proc/control.h"
#include "proc/protocol.h"
#include "tests/support/command.h"
#include "tests/support/confine.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define POOL(...) SETTINGS("page_size=4kB", "max_backends=8", "huge_pages=off", __VA_ARGS__)

enum {
    PAGE = SMALL_PAGE,
    MB_PAGES = (1 << 20) / PAGE,
    RUN_PAGES = 8,   /* that any pool can edit at once */
    EDITED = 1000000 /* added to a block's pattern */
};

static void
ignore_note(const char *note)
{
    (void) note;
}

static int
try_resize(uint32_t buffers)
{
    char setting[64];

    (void) snprintf(setting, sizeof setting, "shared_buffers=%u", buffers);
    return control_reload(NULL, SETTINGS(setting), false, ignore_note, &(struct fields){0});
}

static void
resize(uint32_t buffers)
{
    assert_ok(try_resize(buffers));
    ck_assert_uint_eq(pool_stat("buffers"), buffers);
}

/* Returns once it has said what it waits for. */
static struct running_command
start_held_up_shrink(void)
{
    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "shared_buffers=16"));
    struct stat said = {0};

    await_that(fstat(reload.err_fd, &said) != 0 || said.st_size > 0);
    return reload;
}

/* What the kernel has allocated to the segment, and so charges to the cgroup. */
static uint64_t
segment_pages(void)
{
    struct conversation conversation;
    struct stat status;

    assert_ok(protocol_order(&conversation, NULL, ORDER_INSPECT));
    ck_assert_int_eq(fstat(conversation.fds[0], &status), 0);
    protocol_hang_up(&conversation);
    return (uint64_t) status.st_blocks * S_BLKSIZE / PAGE;
}

static const char *
setting(const char *name)
{
    return member_string(outcome_json(pinpool_ok("settings", "--json")), name);
}

static void
open_pattern(pp_block blocks, unsigned flags)
{
    pattern_file("data", PAGE, 0, blocks);
    stage = pool_attach();
    assert_ok(pp_open(stage, "data", flags, &stage_file));
}

static void
assert_reads(pp_block first, pp_block end, pp_block added)
{
    for (pp_block block = first; block < end; block++) {
        pp_page page;

        if (pp_pin(stage_file, block, PP_SHARED, &page) != 0 ||
            !pattern_matches(page.data, PAGE, block + added))
            ck_abort_msg("block %d is wrong: %s", (int) block, pp_errmsg());
        pp_release(&page);
    }
}

static int
try_edit(pp_block first, pp_block count)
{
    char *bytes = malloc(count * PAGE);

    for (pp_block i = 0; i < count; i++)
        pattern_fill(bytes + i * PAGE, PAGE, first + i + EDITED);

    ssize_t written = pp_pwrite(stage_file, bytes, count * PAGE, first * PAGE);

    free(bytes);
    return written < 0 ? (int) written : 0;
}

static void
edit_all(pp_block blocks)
{
    for (pp_block block = 0; block < blocks; block += RUN_PAGES)
        assert_ok(try_edit(block, RUN_PAGES));
}

static void
finish(void)
{
    pool_assert_idle();
    pp_detach(stage);
    pool_stop();
}

/* Of blocks that are cached, one that a pool of 16 buffers has to drop. */
static pp_block
block_in_high_buffer(void)
{
    pp_block block = 0;

    while (stage_descriptor(block) < bufmgr_descriptor(&stage->pool.bufmgr, MIN_SHARED_BUFFERS))
        block++;
    return block;
}

/* A pool of 64 buffers, all in use. */
static pid_t
start_full_pool(void)
{
    pid_t launcher = pool_start(POOL("shared_buffers=64"));

    open_pattern(256, 0);
    assert_reads(0, 64, 0);
    return launcher;
}

/* ---- Sizes and memory ---- */

START_TEST(new_buffers_are_used_before_any_page_is_evicted)
{
    pool_start(POOL("shared_buffers=256"));
    open_pattern(1024, 0);
    assert_reads(0, 300, 0);
    ck_assert_str_eq(pinpool_ok("reload", "-c", "shared_buffers=4MB").out, "shared_buffers = 4MB\n");

    uint64_t evictions = pool_stat("evictions");

    assert_reads(300, 1024, 0);
    assert_reads(0, 1024, 0);
    ck_assert_uint_eq(pool_stat("evictions"), evictions);
    ck_assert_uint_eq(pool_stat("used_buffers"), 1024);
    ck_assert_uint_eq(json_array_size(outcome_json(pinpool_ok("buffers", "--json"))), 1024);
    finish();
}
END_TEST

START_TEST(a_shrink_writes_its_pages_and_gives_their_memory_back)
{
    pool_start(POOL("shared_buffers=16MB", _i ? "huge_pages=try" : "huge_pages=off"));
    open_pattern(16 * MB_PAGES, 0);
    edit_all(16 * MB_PAGES);

    uint64_t before = segment_pages();

    resize(2 * MB_PAGES);
    ck_assert_uint_eq(segment_pages(), before - 14 * MB_PAGES);
    ck_assert_int_eq(member_integer(outcome_json(pinpool_ok("status", "--json")), "shared_memory_bytes"),
                     segment_pages() * PAGE);
    assert_reads(0, 16 * MB_PAGES, EDITED);
    ck_assert_uint_eq(segment_pages(), before - 14 * MB_PAGES);
    resize(16 * MB_PAGES);
    ck_assert_uint_eq(segment_pages(), before);
    finish();
}
END_TEST

/* A touch of a gap would allocate, and under a full /dev/shm raise SIGBUS. */
START_TEST(nothing_touches_memory_that_was_not_allocated)
{
    static const uint32_t sizes[] = {16, 700, 17, 17000, 33};

    pool_start(POOL("shared_buffers=16", "max_shared_buffers=1GB", "io_max_concurrency=4"));
    open_pattern(1024, PP_LOGGED);
    ck_assert_uint_lt(segment_pages(), 16 * MB_PAGES);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        resize(sizes[i]);

        uint64_t pages = segment_pages();

        assert_ok(pp_begin(stage, 0));
        assert_ok(try_edit(0, MAX(MIN(sizes[i] / 4, 512), RUN_PAGES)));
        assert_ok(pp_commit(stage));
        assert_reads(512, 1024, 0);
        assert_ok(pp_sync(stage_file));
        pinpool_ok("check");
        pinpool_ok("stats");
        pinpool_ok("backends");
        ck_assert_uint_eq(segment_pages(), pages);
    }
    finish();
}
END_TEST

START_TEST(the_default_allows_four_times_the_size_and_more_needs_a_restart)
{
    pool_start(POOL("shared_buffers=1MB"));
    ck_assert_str_eq(setting("max_shared_buffers"), "4MB");

    struct outcome outcome = pinpool_ok("reload", "-c", "shared_buffers=5MB");

    ck_assert_str_eq(outcome.out, "shared_buffers = 5MB  # needs a restart\n");
    assert_contains(outcome.err, "max_shared_buffers");
    assert_contains(pinpool_exits(1, "reload", "-c", "max_shared_buffers=2MB").err,
                    "max_shared_buffers = 2MB: must be at least shared_buffers, which is 5MB");
    ck_assert_uint_eq(pool_stat("buffers"), MB_PAGES);
    pool_stop();
}
END_TEST

START_TEST(the_default_gives_way_to_a_limit_on_addresses_or_files)
{
    static const struct {
        int resource;
        rlim_t bytes;
    } limits[] = {{RLIMIT_FSIZE, 48 << 20}, {RLIMIT_AS, (rlim_t) 1 << 62}};

    ck_assert_int_eq(setrlimit(limits[_i].resource, &(struct rlimit){limits[_i].bytes, limits[_i].bytes}), 0);
    pool_start(POOL("shared_buffers=16MB"));
    ck_assert_str_eq(setting("max_shared_buffers"), "16MB");
    open_pattern(RUN_PAGES, PP_LOGGED);
    edit_all(RUN_PAGES);
    finish();
}
END_TEST

START_TEST(memory_that_is_not_there_is_an_error_and_changes_nothing)
{
    if (!confine_tmpfs("/dev/shm", "size=32m"))
        return;
    pool_start(POOL("shared_buffers=1MB", "max_shared_buffers=64MB", "shared_memory_type=posix"));
    open_pattern(1024, 0);

    uint64_t before = segment_pages();

    assert_fails(try_resize(64 * MB_PAGES), ENOSPC, "shared_buffers stays 1MB: /dev/shm has no room");
    await_that(segment_pages() < before + MB_PAGES);
    ck_assert_uint_eq(pool_stat("buffers"), MB_PAGES);
    ck_assert_str_eq(pinpool_ok("reload").out, "");
    resize(4 * MB_PAGES);
    assert_reads(0, 1024, 0);
    finish();
}
END_TEST

START_TEST(growth_that_would_wake_the_oom_killer_is_refused)
{
    if (!confine_tmpfs("/proc", "size=1m"))
        return;
    pool_start(POOL("shared_buffers=4MB"));
    write_text("/proc/meminfo", "MemAvailable: 8192 kB\n");
    assert_fails(try_resize(16 * MB_PAGES), ENOMEM, "more memory, but only 8MB is available");
    ck_assert_uint_eq(pool_stat("buffers"), 4 * MB_PAGES);
    resize(8 * MB_PAGES);
    pool_stop();
    ck_assert_int_eq(umount("/proc"), 0); /* LeakSanitizer needs the real one */
}
END_TEST

static void
fill_up(const char *path)
{
    static const char zeros[PAGE];
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    while (write(fd, zeros, sizeof zeros) > 0)
        continue;
    ck_assert_int_eq(errno, ENOSPC);
    close(fd);
}

START_TEST(a_view_of_a_lost_buffer_can_be_read_even_when_dev_shm_is_full)
{
    char copy[PAGE];
    pp_view view;

    if (!confine_tmpfs("/dev/shm", "size=16m"))
        return;
    pool_start(POOL("shared_buffers=256", _i ? "shared_memory_type=posix" : "shared_memory_type=auto"));
    open_pattern(256, 0);
    assert_reads(0, 256, 0);

    pp_block block = block_in_high_buffer();
    uint64_t before = segment_pages();

    assert_ok(pp_peek(stage_file, block, &view));
    resize(16);
    ck_assert_uint_eq(segment_pages(), before - 240 + _i);
    fill_up("/dev/shm/full");
    memcpy(copy, view.data, sizeof copy);
    ck_assert(pattern_matches(copy, PAGE, block) == _i);
    ck_assert(!pp_view_valid(&view));
    ck_assert_int_eq(unlink("/dev/shm/full"), 0);
    resize(256);
    assert_reads(0, 256, 0);
    ck_assert(!pp_view_valid(&view));
    finish();
}
END_TEST

START_TEST(a_transaction_may_keep_a_quarter_of_the_present_size)
{
    pool_start(POOL("shared_buffers=64"));
    open_pattern(256, 0);
    resize(256);
    assert_ok(pp_begin(stage, 0));
    assert_ok(try_edit(0, 64));
    assert_fails(try_edit(64, 1), E2BIG, "may keep 64 pages");
    assert_ok(pp_rollback(stage));
    resize(40);
    assert_ok(pp_begin(stage, 0));
    assert_fails(try_edit(0, 11), E2BIG, "may keep 10 pages");
    assert_ok(pp_rollback(stage));
    assert_reads(0, 256, 0);
    finish();
}
END_TEST

/* ---- What is in the way ---- */

START_TEST(a_shrink_names_the_pin_that_holds_it_up_fails_no_miss_and_can_be_given_up)
{
    pp_page pages[32];
    char culprit[128];

    start_full_pool();
    for (pp_block block = 0; block < 32; block++)
        assert_ok(pp_pin(stage_file, block, 0, &pages[block]));
    (void) snprintf(culprit, sizeof culprit, "backend %d (slot 0), which pins block %d of data", getpid(),
                    (int) block_in_high_buffer());

    struct running_command reload = start_held_up_shrink();

    assert_reads(0, 256, 0); /* although the 16 buffers that are to stay are all pinned */
    ck_assert_int_eq(kill(reload.pid, SIGTERM), 0);
    assert_contains(command_finish(reload).err, culprit);
    ck_assert_str_eq(pinpool_ok("reload").out, "");
    ck_assert_uint_eq(pool_stat("buffers"), 64);
    for (pp_block block = 0; block < 32; block++)
        assert_ok(pp_release(&pages[block]));
    assert_reads(64, 256, 0);
    ck_assert_uint_eq(pool_stat("used_buffers"), 64);
    finish();
}
END_TEST

START_TEST(a_shrink_that_unwritable_pages_hold_up_fails_no_miss)
{
    pp_file *spoiled;

    pool_start(POOL("shared_buffers=64"));
    open_pattern(256, 0);
    zero_file("spoiled", 32);
    assert_ok(pp_open(stage, "spoiled", 0, &spoiled));
    for (pp_block block = 0; block < 32; block++)
        assert_ok(word_commit(stage, spoiled, block, 7));
    ck_assert_int_eq(truncate("spoiled", 0), 0);

    struct running_command reload = start_held_up_shrink();

    assert_reads(0, 64, 0); /* although none of the 16 buffers that are to stay can be freed */
    assert_ok(pp_close(spoiled));
    assert_ok(pp_unlink(stage, "spoiled", 0));

    struct outcome outcome = command_finish(reload);

    assert_contains(outcome.err, "the write of block 16 of spoiled");
    ck_assert_int_eq(outcome.code, 0);
    finish();
}
END_TEST

START_TEST(a_shrink_waits_for_a_stream_that_is_further_ahead_than_it_allows)
{
    pp_stream *stream;
    pp_page page;

    pool_start(POOL("shared_buffers=256", "io_method=sync"));
    open_pattern(256, 0);
    assert_ok(pp_stream_range(stage_file, 0, 256, 0, &stream));
    while (word_load(&stage->pool.bufmgr.quotas[0]) <= 32 / 2) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        assert_ok(pp_release(&page));
    }

    /* All its pins are in buffers that stay, but they would leave others too few. */
    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "shared_buffers=32"));

    await_that(pool_log_has("shrinking waits for backend %d (slot 0), which pins pages ahead of a stream",
                            getpid()));
    pp_stream_close(stream);
    ck_assert_int_eq(command_finish(reload).code, 0);
    finish();
}
END_TEST

START_TEST(a_prefetch_that_nobody_waits_for_holds_nothing_up)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    pool_start(POOL("shared_buffers=256", mode.method, mode.direct));
    open_pattern(256, 0);
    assert_ok(pp_prefetch(stage_file, 0, 128));
    resize(16);
    assert_reads(0, 256, 0);
    finish();
}
END_TEST

static pp_block busy_block;

/* Counts in the page's first word. It is pinned and dirty at all times but an instant. */
static int
keep_counting(pp_backend *backend, pp_file *file)
{
    for (int status = 0;;) {
        pp_page page;
        void *word;

        if ((status = pp_pin(file, busy_block, PP_EXCLUSIVE, &page)) < 0 ||
            (status = pp_edit(&page, 0, sizeof(uint64_t), &word)) < 0)
            return status;
        ++*(uint64_t *) word;
        usleep(200);
        if ((status = pp_commit(backend)) < 0 || (status = pp_release(&page)) < 0)
            return status;
    }
}

START_TEST(a_page_that_is_always_in_use_is_moved_all_the_same)
{
    struct actor actors[3];

    start_full_pool();
    busy_block = block_in_high_buffer();

    uint64_t first = word_in_pool(stage_file, busy_block);

    for (int i = 0; i < 3; i++)
        actors[i] = actor_start(keep_counting);
    await_that(pool_stat("commits") > 20);
    resize(16);

    uint64_t commits = pool_stat("commits");

    ck_assert_uint_ge(word_in_pool(stage_file, busy_block) - first, commits);
    for (int i = 0; i < 3; i++) {
        ck_assert(!actor_is_done(&actors[i]));
        child_kill(actors[i].pid);
    }
    finish();
}
END_TEST

/* ---- Stops and deaths ---- */

static void
await_edits_on_disk(pp_block blocks)
{
    int fd = open("data", O_RDONLY | O_CLOEXEC);
    char page[PAGE];

    for (pp_block block = 0; block < blocks; block++)
        await_that(pread(fd, page, PAGE, (off_t) block * PAGE) == PAGE &&
                   pattern_matches(page, PAGE, block + EDITED));
    close(fd);
}

START_TEST(a_stop_does_not_wait_for_a_shrink)
{
    pp_page page;

    start_full_pool();
    edit_all(64);
    assert_ok(pp_pin(stage_file, block_in_high_buffer(), 0, &page));

    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "shared_buffers=16"));

    await_that(bufmgr_size(&stage->pool.bufmgr) == 16);
    pool_stop();
    ck_assert_int_eq(command_finish(reload).code, 1);
    pp_detach(stage);
    await_edits_on_disk(64);
}
END_TEST

START_TEST(a_shrink_outlives_its_workers_and_ends_with_the_backend_that_held_it_up)
{
    stage_start(POOL("shared_buffers=64", "io_workers=1"));
    edit_all(64);

    struct puppet *holder = puppet_new();
    const struct member *member = &stage->pool.member;

    puppet_do(holder, MOVE(EDIT, .block = block_in_high_buffer()));

    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "shared_buffers=16"));

    for (uint32_t slot = member->max_backends; slot <= member_writer_slot(member); slot++) {
        await_that(call_holding(&stage->pool.aio, stage_file->id, HOLD_ONE_BUFFER));
        worker_replace(stage, slot);
    }
    puppet_kill(holder);
    ck_assert_int_eq(command_finish(reload).code, 0);
    ck_assert_uint_eq(pool_stat("buffers"), 16);
    assert_reads(0, 64, EDITED);
    stage_tear_down();
}
END_TEST

START_TEST(a_launcher_that_dies_during_a_shrink_loses_no_page)
{
    pid_t launcher = start_full_pool();
    pid_t writer = slot_pid(stage, member_writer_slot(&stage->pool.member));

    edit_all(64);
    process_freeze(writer);

    struct running_command reload = command_start(ARGUMENTS("reload", "-c", "shared_buffers=16"));

    await_that(vacate_is_asked(&stage->pool.bufmgr));
    child_kill(launcher);
    process_end(writer);
    ck_assert_int_eq(command_finish(reload).code, 1);
    await_edits_on_disk(64);
    pp_detach(stage);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("resize");
    TCase *sizes = test_case(suite, "sizes");
    TCase *obstacles = test_case(suite, "obstacles");
    TCase *deaths = test_case(suite, "deaths");

    tcase_add_test(sizes, new_buffers_are_used_before_any_page_is_evicted);
    tcase_add_loop_test(sizes, a_shrink_writes_its_pages_and_gives_their_memory_back, 0, 2);
    tcase_add_test(sizes, nothing_touches_memory_that_was_not_allocated);
    tcase_add_test(sizes, the_default_allows_four_times_the_size_and_more_needs_a_restart);
    tcase_add_loop_test(sizes, the_default_gives_way_to_a_limit_on_addresses_or_files, 0, 2);
    tcase_add_test(sizes, memory_that_is_not_there_is_an_error_and_changes_nothing);
    tcase_add_test(sizes, growth_that_would_wake_the_oom_killer_is_refused);
    tcase_add_loop_test(sizes, a_view_of_a_lost_buffer_can_be_read_even_when_dev_shm_is_full, 0, 2);
    tcase_add_test(sizes, a_transaction_may_keep_a_quarter_of_the_present_size);
    tcase_add_test(obstacles, a_shrink_names_the_pin_that_holds_it_up_fails_no_miss_and_can_be_given_up);
    tcase_add_test(obstacles, a_shrink_that_unwritable_pages_hold_up_fails_no_miss);
    tcase_add_test(obstacles, a_shrink_waits_for_a_stream_that_is_further_ahead_than_it_allows);
    tcase_add_loop_test(obstacles, a_prefetch_that_nobody_waits_for_holds_nothing_up, 0, IO_MODES);
    tcase_add_test(obstacles, a_page_that_is_always_in_use_is_moved_all_the_same);
    tcase_add_test(deaths, a_stop_does_not_wait_for_a_shrink);
    tcase_add_test(deaths, a_shrink_outlives_its_workers_and_ends_with_the_backend_that_held_it_up);
    tcase_add_test(deaths, a_launcher_that_dies_during_a_shrink_loses_no_page);
    return suite;
}
