/* test_group.c - a pool that several users share. The users and groups are numbers that have no names. */
#include "tests/support/command.h"

#include "proc/launcher.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define POOL(...) SETTINGS("shared_buffers=64", "huge_pages=off", "segment_size=2", __VA_ARGS__)

enum {
    PAGE = 8192,
    TEAM = 61000
};

struct user {
    uid_t uid;
    gid_t gid, supplementary;
};

static const struct user owner = {61001, 61001, TEAM};
static const struct user members[] = {{61002, TEAM, 61002}, {61003, 61003, TEAM}};
static const struct user stranger = {61004, 61004, 61001};

struct errand {
    const struct user *user;
    void (*run)(void);
};

static int
run_errand(void *arg)
{
    const struct errand *errand = arg;
    const struct user *user = errand->user;

    ck_assert(setgroups(1, &user->supplementary) == 0 && setgid(user->gid) == 0 && setuid(user->uid) == 0);
    umask(077);
    errand->run();
    return 0;
}

static void
as(const struct user *user, void (*run)(void))
{
    child_join(child_start(run_errand, &(struct errand){user, run}));
}

/* The build tree may be closed to other users, so they get a copy of the command. */
static bool
set_up(void)
{
    if (geteuid() != 0 || chown(".", owner.uid, owner.gid) != 0) {
        (void) fprintf(stderr, "skipped: %s needs root\n", tcase_name());
        return false;
    }
    program_exits(0, "install", "-m", "755", build_path("pinpool"), ".");
    ck_assert(chmod(".", 0755) == 0 && chmod("..", 0711) == 0);
    return true;
}

#define pinpool_here(code, command) program_exits((code), "./pinpool", (command), "-D", "pool")

static void
start_shared(void)
{
    assert_ok(launcher_start("pool", POOL("group=61000", "warm_restart=on")));
}

static void
start_unshared(void)
{
    assert_ok(launcher_start("pool", POOL("group=")));
}

static void
make_private_directory(void)
{
    ck_assert_int_eq(mkdir("pool", 0700), 0);
    write_text("pool/older", "secret");
}

static void
write_files(void)
{
    static char bytes[5 * PAGE];
    pp_backend *backend;
    pp_file *file;

    assert_ok(pp_attach("pool", &backend));
    assert_ok(pp_open(backend, "data", PP_CREATE | PP_LOGGED | PP_SEGMENTED, &file));
    ck_assert_int_eq(pp_pwrite(file, memset(bytes, 7, sizeof bytes), sizeof bytes, 0), sizeof bytes);
    assert_ok(pp_evict(file));
    ck_assert(pp_pread(file, bytes, 2, sizeof bytes - 1) == 1 && *bytes == 7);
    assert_ok(pp_detach(backend));
}

static int
assert_readable(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void) kind, (void) place;
    ck_assert_msg(access(path, R_OK) == 0 && status->st_gid == TEAM && !(status->st_mode & S_IRWXO),
                  "%s has group %u and mode %o", path, status->st_gid, status->st_mode);
    return 0;
}

static void
read_files_directly(void)
{
    ck_assert_int_eq(access("pool/data.2", R_OK), 0);
    ck_assert_int_eq(nftw("pool", assert_readable, 8, FTW_PHYS), 0);
}

static void
give_commands(void)
{
    static const char *const looks[] = {"status", "stats", "settings", "backends", "buffers",
                                        "ios",    "files", "check",    "wal"};
    static const char *const orders[] = {"stop", "reload", "checkpoint"};

    for (size_t i = 0; i < sizeof looks / sizeof *looks; i++)
        pinpool_here(0, looks[i]);
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++)
        assert_contains(pinpool_here(1, orders[i]), "only the pool's own user and root");
    assert_contains(pinpool_here(1, "restart"), "restart it as that user");
}

START_TEST(members_attach_look_and_read_the_files_but_do_not_stop_the_pool)
{
    if (!set_up())
        return;
    as(&owner, start_shared);
    as(&members[_i], write_files);
    as(&members[!_i], read_files_directly);
    as(&members[_i], give_commands);
    pinpool_here(0, "stop");
    ck_assert_int_eq(access("pool/pinpool.warm", F_OK), 0);
    as(&members[!_i], read_files_directly);
}
END_TEST

static void
read_older_file(void)
{
    pp_backend *backend;
    pp_file *file;
    char bytes[8] = "";

    ck_assert_int_ne(access("pool/older", R_OK), 0);
    assert_ok(pp_attach("pool", &backend));
    assert_ok(pp_open(backend, "older", PP_RDONLY, &file));
    ck_assert_msg(pp_pread(file, bytes, sizeof bytes, 0) == 6, "%s", pp_errmsg());
    ck_assert_str_eq(bytes, "secret");
    assert_ok(pp_detach(backend));
}

START_TEST(a_private_directory_is_opened_and_its_files_are_read_through_the_workers)
{
    if (!set_up())
        return;
    as(&owner, make_private_directory);
    as(&owner, start_shared);
    as(&members[1], read_older_file);
    pinpool_here(0, "stop");
}
END_TEST

static void
be_refused(void)
{
    pp_backend *backend;

    ck_assert_int_eq(pp_attach("pool", &backend), -EACCES);
    ck_assert_int_eq(pp_attach_or_start("pool", NULL, &backend), -EACCES);
    pinpool_here(1, "status");
}

START_TEST(others_are_refused_even_if_they_can_reach_the_socket)
{
    const struct user *other = _i ? &stranger : &members[1];

    if (!set_up())
        return;
    as(&owner, _i ? start_shared : start_unshared);
    as(other, be_refused);
    ck_assert(chmod("pool", 0755) == 0 && chmod("pool/pinpool.sock", 0666) == 0);
    as(other, be_refused);
    pinpool_here(0, "stop");
}
END_TEST

static void
fail_to_start(void)
{
    assert_fails(launcher_start("pool", POOL("group=61004")), EPERM, "must be in that group");
    assert_fails(launcher_start("pool", POOL("group=no such name")), EINVAL, "there is no such group");
    ck_assert_int_ne(access("pool", F_OK), 0);
}

START_TEST(root_attaches_to_a_users_pool_but_starts_none_in_its_place)
{
    pp_backend *backend;

    if (!set_up())
        return;
    as(&owner, start_unshared);
    assert_ok(pp_attach_or_start("pool", POOL("max_files=8"), &backend));
    assert_ok(pp_detach(backend));
    pinpool_here(0, "stop");
    assert_fails(pp_attach_or_start("pool", POOL("max_files=8"), &backend), EACCES, "user 61001");
    pinpool_here(3, "status");
}
END_TEST

START_TEST(the_group_must_exist_and_have_the_owner_in_it)
{
    if (set_up())
        as(&owner, fail_to_start);
}
END_TEST

START_TEST(a_group_is_shown_by_name_and_changes_at_a_restart)
{
    const struct group *own = getgrgid(getegid());
    char line[64];

    if (!own)
        return;
    pool_start(POOL("max_files=8"));
    (void) snprintf(line, sizeof line, "group = %s", own->gr_name);
    write_text("pinpool.conf", line);
    assert_contains(pinpool_ok("reload").out, "needs a restart");
    pinpool_ok("restart");
    ck_assert_str_eq(member_string(outcome_json(pinpool_ok("settings", "--json")), "group"), own->gr_name);
    pinpool_ok("stop");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("group");
    TCase *tests = test_case(suite, "group");

    tcase_add_loop_test(tests, members_attach_look_and_read_the_files_but_do_not_stop_the_pool, 0, 2);
    tcase_add_test(tests, a_private_directory_is_opened_and_its_files_are_read_through_the_workers);
    tcase_add_loop_test(tests, others_are_refused_even_if_they_can_reach_the_socket, 0, 2);
    tcase_add_test(tests, root_attaches_to_a_users_pool_but_starts_none_in_its_place);
    tcase_add_test(tests, the_group_must_exist_and_have_the_owner_in_it);
    tcase_add_test(tests, a_group_is_shown_by_name_and_changes_at_a_restart);
    return suite;
}
