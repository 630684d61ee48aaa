/* test_directory.c - a pool is its directory's, whatever happens to the socket, the log or the directory. */
#include "proc/backend.h"
#include "proc/control.h"
#include "proc/launcher.h"
#include "tests/support/command.h"
#include "tests/support/deaths.h"

#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define POOL SMALL_POOL("io_method=sync")

enum {
    OTHER_USER = 65534
};

static int
be_launcher(void *dir)
{
    return launcher_run(&(struct launch){.dir = dir, .settings = POOL}) != 0;
}

static pid_t
start_in(const char *dir, int (*launch)(void *dir))
{
    pid_t launcher = child_start(launch, (void *) dir);

    await_that(control_checkpoint(dir) == 0);
    return launcher;
}

START_TEST(a_copy_made_of_hard_links_has_no_pool_until_it_is_given_its_own)
{
    pp_backend *backend;

    pool_start(POOL);
    ck_assert(mkdir("copy", 0700) == 0 && link(SOCKET_NAME, "copy/" SOCKET_NAME) == 0);
    assert_fails(pp_attach("copy", &backend), ECONNREFUSED, "no pool is running in copy");
    assert_fails(control_stop("copy", true), ECONNREFUSED, "another directory's");

    pid_t second = start_in("copy", be_launcher);

    assert_ok(control_stop("copy", false));
    child_join(second);
    pool_stop();
}
END_TEST

START_TEST(a_renamed_directory_keeps_its_pool)
{
    pid_t launcher = start_in("before", be_launcher);

    ck_assert_int_eq(rename("before", "after"), 0);
    assert_ok(control_stop("after", false));
    child_join(launcher);
}
END_TEST

START_TEST(an_order_that_names_no_directory_is_obeyed)
{
    pid_t launcher = pool_start(POOL);
    struct sockaddr_un address = {AF_UNIX, SOCKET_NAME};
    const uint32_t as_first_released[] = {1, 3};
    struct {
        int32_t status;
        char rest[1540];
    } reply;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    ck_assert_int_eq(connect(fd, (struct sockaddr *) &address, sizeof address), 0);
    ck_assert_int_eq(write(fd, as_first_released, sizeof as_first_released), sizeof as_first_released);
    ck_assert(read(fd, &reply, sizeof reply) == sizeof reply && reply.status == 0);
    child_join(launcher);
}
END_TEST

/* Both in one test, because each takes two of the launcher's looks. */
START_TEST(a_removed_socket_comes_back_and_a_removed_directory_ends_its_pool)
{
    pid_t doomed = start_in("doomed", be_launcher);
    pp_backend *backend;
    pp_file *file;

    zero_file("doomed/data", 1);
    assert_ok(pp_attach("doomed", &backend));
    assert_ok(pp_open(backend, "data", 0, &file));
    assert_ok(word_commit(backend, file, 0, 7)); /* a page that can never be written must not keep it alive */
    pool_start(POOL);
    program_exits(0, "rm", "-r", "doomed", SOCKET_NAME);

    assert_ok(control_checkpoint(test_dir()));
    await_that(pool_log_has("is made again"));
    pool_stop();

    ck_assert_int_eq(waitpid(doomed, NULL, 0), doomed);
    assert_fails(pp_sync(file), ESHUTDOWN, "stopped");
    pp_detach(backend);
}
END_TEST

static off_t
size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

START_TEST(sighup_starts_a_new_log_which_the_workers_use_too)
{
    pid_t launcher = pool_start(POOL);

    ck_assert_int_eq(rename(LOG_NAME, "rotated"), 0);

    off_t rotated = size_of("rotated");

    ck_assert_int_eq(kill(launcher, SIGHUP), 0);
    await_that(size_of(LOG_NAME) > 0);
    ck_assert(pool_log_has("log reopened"));
    assert_ok(control_checkpoint(test_dir()));
    child_kill(launcher);
    await_that(pool_log_has("every committed edit is written") || size_of("rotated") != rotated);
    ck_assert_int_eq(size_of("rotated"), rotated);
}
END_TEST

START_TEST(status_says_that_a_directory_does_not_exist)
{
    struct outcome outcome = pinpool_exits(3, "status", "-D", "missing");

    ck_assert_str_eq(outcome.out, "stopped\n");
    assert_contains(outcome.err, "missing does not exist");
    ck_assert_str_eq(pinpool_exits(3, "status").err, "");
}
END_TEST

static int
be_another_user_s_launcher(void *dir)
{
    return chdir(dir) != 0 || setgroups(0, NULL) != 0 || setgid(OTHER_USER) != 0 || setuid(OTHER_USER) != 0 ||
           be_launcher(".");
}

START_TEST(root_may_stop_another_user_s_pool_but_not_restart_it)
{
    ck_assert_int_eq(mkdir("theirs", 0700), 0);
    if (geteuid() != 0 || chown("theirs", OTHER_USER, OTHER_USER) != 0) {
        (void) fprintf(stderr, "skipped: %s needs root\n", tcase_name());
        return;
    }

    pid_t launcher = start_in("theirs", be_another_user_s_launcher);

    assert_contains(pinpool_exits(1, "restart", "-D", "theirs").err, "restart it as that user");
    pinpool_ok("stop", "-D", "theirs");
    child_join(launcher);
    assert_contains(pinpool_exits(1, "restart", "-D", "theirs").err, "restart it as that user");
    pinpool_exits(3, "status", "-D", "theirs");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("directory");
    TCase *tcase = test_case(suite, "directory");

    tcase_add_test(tcase, a_copy_made_of_hard_links_has_no_pool_until_it_is_given_its_own);
    tcase_add_test(tcase, a_renamed_directory_keeps_its_pool);
    tcase_add_test(tcase, an_order_that_names_no_directory_is_obeyed);
    tcase_add_test(tcase, a_removed_socket_comes_back_and_a_removed_directory_ends_its_pool);
    tcase_add_test(tcase, sighup_starts_a_new_log_which_the_workers_use_too);
    tcase_add_test(tcase, status_says_that_a_directory_does_not_exist);
    tcase_add_test(tcase, root_may_stop_another_user_s_pool_but_not_restart_it);
    return suite;
}
