/* test_memory.c - the room for a pool, as read from made-up copies of /proc and the cgroup file systems. */
#include "shmem/memory.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define OTHER_MOUNTS                                                                                         \
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n37 36 0:33 / cpu rw - cgroup cgroup rw,cpu\ncut short\n"

static void
put(const char *path, const char *text)
{
    char dir[256];

    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        (void) snprintf(dir, sizeof dir, "%.*s", (int) (slash - path), path);
        mkdir(dir, 0700);
    }

    FILE *file = fopen(path, "we");

    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void
assert_room(uint64_t bytes, bool by_cgroup)
{
    struct memory_room room = memory_room("proc");

    ck_assert_uint_eq(room.bytes, bytes);
    ck_assert_int_eq(room.by_cgroup, by_cgroup);
}

START_TEST(without_proc_nothing_is_refused_and_without_a_cgroup_the_machine_decides)
{
    ck_assert_uint_gt(memory_room("proc").bytes, UINT64_MAX / 2);
    put("proc/meminfo", "MemTotal:  900 kB\nMemFree:  100 kB\nMemAvailable:    500 kB\n");
    assert_room(500 << 10, false);
}
END_TEST

START_TEST(the_tightest_of_nested_limits_counts_less_what_cannot_be_dropped)
{
    put("proc/meminfo", "MemAvailable: 500 kB\n");
    put("proc/self/cgroup", "0::/slice/service/leaf\n");
    put("proc/self/mountinfo", OTHER_MOUNTS "30 22 0:26 / v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    put("v2/slice/service/leaf/memory.max", "max\n");
    assert_room(500 << 10, false);
    put("v2/slice/service/memory.max", "8000\n");
    put("v2/slice/memory.max", "9000\n");
    assert_room(8000, true);
    put("v2/slice/memory.stat", "anon 1000\nfile 7000\nshmem 500\nanon_thp 9\ninactive_anon 9\n");
    assert_room(7500, true);
    put("v2/memory.max", "0\n");
    assert_room(0, true);
}
END_TEST

START_TEST(version_one_is_read_beside_a_version_two_that_has_no_memory_controller)
{
    put("proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/job\n0::/\n");
    put("proc/self/mountinfo", OTHER_MOUNTS "40 36 0:36 / v1 rw - cgroup cgroup rw,blkio,memory\n"
                                            "46 36 0:42 / unified rw - cgroup2 cgroup2 rw\n");
    put("cpu/job/memory.stat", "hierarchical_memory_limit 1\n");
    put("v1/memory.stat", "hierarchical_memory_limit 9223372036854771712\ntotal_rss 99999\n");
    put("v1/job/memory.stat", "rss 1\nhierarchical_memory_limit 6000\ntotal_rss 700\ntotal_shmem 300\n");
    assert_room(5000, true);
}
END_TEST

START_TEST(a_mount_of_only_the_container_s_branch_is_followed)
{
    put("proc/self/cgroup", "0::/pod\\x2da/inner\n");
    put("proc/self/mountinfo", "29 22 0:26 /pod other rw - cgroup2 cgroup2 rw\n"
                               "30 22 0:26 /pod\\134x2da my\\040groups rw - cgroup2 cgroup2 rw\n");
    put("other/memory.max", "1\n");
    put("my groups/memory.max", "4000\n");
    assert_room(4000, true);
    put("my groups/inner/memory.max", "3000\n");
    assert_room(3000, true);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("memory");
    TCase *tcase = test_case(suite, "memory");

    tcase_add_test(tcase, without_proc_nothing_is_refused_and_without_a_cgroup_the_machine_decides);
    tcase_add_test(tcase, the_tightest_of_nested_limits_counts_less_what_cannot_be_dropped);
    tcase_add_test(tcase, version_one_is_read_beside_a_version_two_that_has_no_memory_controller);
    tcase_add_test(tcase, a_mount_of_only_the_container_s_branch_is_followed);
    return suite;
}
