/* test_scale.c - many segments and many files. Costs are counted in calls, and never timed. */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "storage/keeper.h"
#include "storage/sync.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct probes {
    atomic_ulong entries_considered, names_examined;
    atomic_uint room_for_locks; /* in the file worker, or 0 for no limit */
};

static struct probes *probes;

static void
start_counting(void)
{
    intercept_start_without_syncs();
    probes = shared_alloc(sizeof *probes);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(sync_has_failed) __real_sync_has_failed, __wrap_sync_has_failed;
__typeof__(keeper_keep) __real_keeper_keep, __wrap_keeper_keep;
__typeof__(fstatat) __real_fstatat, __wrap_fstatat;

/* The search for an entry to reuse asks this of each that it considers. */
bool
__wrap_sync_has_failed(const struct storage *self, file_id file)
{
    probes->entries_considered++;
    return __real_sync_has_failed(self, file);
}

int
__wrap_fstatat(int directory, const char *path, struct stat *status, int flags)
{
    if (probes)
        probes->names_examined++;
    return __real_fstatat(directory, path, status, flags);
}

bool
__wrap_keeper_keep(struct keeper *keeper, uint32_t file, uint64_t generation, int fd, bool on_overlay)
{
    unsigned kept = 0;

    for (uint32_t other = 0; probes->room_for_locks && other < MOST_FILES; other++)
        kept += keeper_generation(keeper, other) != 0;
    return (!probes->room_for_locks || kept < probes->room_for_locks) &&
           __real_keeper_keep(keeper, file, generation, fd, on_overlay);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static uint64_t
calls_so_far(void)
{
    return intercept_count(ON_SYNC) + intercept_count(ON_SYNC_DIRECTORY) + intercept_count(ON_OPEN) +
           intercept_count(ON_TRUNCATE) + probes->names_examined;
}

/* In one step, or one at a time. */
START_TEST(a_new_segment_costs_the_same_however_many_there_are)
{
    enum {
        SEGMENTS = 60,
        STAGES = 5
    };
    pp_backend *backend = small_pool_start(SETTINGS("io_workers=1"));
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);
    uint64_t costs[STAGES];

    for (int stage = 0; stage < STAGES; stage++) {
        uint64_t before = calls_so_far();

        for (int done = 0; done < SEGMENTS; done += _i ? 1 : SEGMENTS)
            assert_ok(pp_extend(file, _i ? 4 : 4 * SEGMENTS, NULL));
        costs[stage] = calls_so_far() - before;
    }
    ck_assert_uint_le(costs[STAGES - 1], costs[1] + costs[1] / 4);
    ck_assert_uint_le(intercept_count(ON_SYNC), STAGES * SEGMENTS + STAGES);
    small_pool_end(backend);
}
END_TEST

static int
open_numbered(pp_backend *backend, int number, pp_file **file)
{
    char name[32];

    (void) snprintf(name, sizeof name, "f%d", number);
    return pp_open(backend, name, PP_CREATE, file);
}

START_TEST(creating_a_file_in_a_full_table_looks_at_only_a_few_entries)
{
    enum {
        FILES = 512,
        MORE = 64
    };
    pp_backend *backend = small_pool_start(SETTINGS("max_files=512"));
    pp_file *file;

    for (int number = 0; number < FILES + MORE; number++) {
        probes->entries_considered = 0;
        assert_ok(open_numbered(backend, number, &file));
        assert_ok(pp_close(file));
        ck_assert_uint_le(probes->entries_considered, FILES / 4);
    }
    ck_assert_uint_gt(probes->entries_considered, 0);
    small_pool_end(backend);
}
END_TEST

/* The kernel allows 65,530 mappings unless it is told otherwise. */
START_TEST(a_lock_can_be_kept_for_every_entry_of_the_largest_table)
{
    struct rlimit files;

    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    if (files.rlim_max < 8192) {
        (void) fprintf(stderr, "skipped: `ulimit -Hn` is below 8192\n");
        return;
    }

    struct keeper *keeper = keeper_create(MOST_FILES);
    int fd = open("f", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint32_t kept = 0;

    while (kept < MOST_FILES && keeper_keep(keeper, kept, 1, fd, false))
        kept++;

    void *more = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);

    keeper_destroy(keeper);
    ck_assert_uint_eq(kept, MOST_FILES);
    ck_assert_ptr_ne(more, MAP_FAILED);
    close(fd);
}
END_TEST

START_TEST(with_no_room_for_another_lock_a_closed_file_gives_up_its_own)
{
    enum {
        ROOM = 4
    };
    pp_backend *backend = small_pool_start(SETTINGS("max_files=65536"));
    pp_file *files[ROOM];
    pp_file *file;

    probes->room_for_locks = ROOM;
    for (int number = 0; number < ROOM; number++)
        assert_ok(open_numbered(backend, number, &files[number]));
    assert_fails(open_numbered(backend, ROOM, &file), EMFILE, "raise vm.max_map_count");
    must_write(files[1], 0, 10, 'x');
    assert_ok(pp_close(files[1]));
    assert_ok(open_numbered(backend, ROOM, &file));
    assert_on_disk("f1", "x10");
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tcase = test_case(suite, "scale");

    tcase_add_checked_fixture(tcase, start_counting, NULL);
    tcase_add_loop_test(tcase, a_new_segment_costs_the_same_however_many_there_are, 0, 2);
    tcase_add_test(tcase, creating_a_file_in_a_full_table_looks_at_only_a_few_entries);
    tcase_add_test(tcase, a_lock_can_be_kept_for_every_entry_of_the_largest_table);
    tcase_add_test(tcase, with_no_room_for_another_lock_a_closed_file_gives_up_its_own);
    return suite;
}
