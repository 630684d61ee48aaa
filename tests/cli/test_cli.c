/* test_cli.c - the command's arguments, and the commands that start and stop a pool. */
#include "tests/support/command.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SMALL "-c", "shared_buffers=1MB"

static const char *const command_names[] = {
    "start", "stop",   "restart", "reload",   "status", "run",    "checkpoint", "stats",
    "check", "top",    "buffers", "backends", "ios",    "evict",  "settings",   "prewarm",
    "scan",  "stress", "files",   "wal",      "backup", "restore"};

static const char *
read_text(const char *path)
{
    static char text[1 << 16];
    FILE *file = fopen(path, "re");

    ck_assert_msg(file, "cannot open %s", path);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    ck_assert_int_eq(fclose(file), 0);
    return text;
}

/* Leaves `text` committed in the file "notes", and not yet written. */
static void
commit_text(const char *text)
{
    pp_backend *backend = pool_attach();
    pp_file *file;

    assert_ok(pp_open(backend, "notes", PP_CREATE, &file));
    ck_assert_int_eq(pp_pwrite(file, text, strlen(text), 0), strlen(text));
    assert_ok(pp_detach(backend));
}

static const char *
setting(const char *name)
{
    return member_string(outcome_json(pinpool_ok("settings", "--json")), name);
}

static pid_t
launcher_pid(void)
{
    return (pid_t) member_integer(outcome_json(pinpool_ok("status", "--json")), "pid");
}

static void
await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        test_pause();
}

/* ---- Arguments ---- */

START_TEST(version_is_the_library_s)
{
    ck_assert_str_eq(pinpool_ok("--version").out, "pinpool " PP_VERSION "\n");
}
END_TEST

START_TEST(every_command_is_listed_and_has_help_with_an_example)
{
    for (size_t i = 0; i < sizeof command_names / sizeof *command_names; i++) {
        const char *help = pinpool_ok(command_names[i], "--help").out;
        char text[64];

        (void) snprintf(text, sizeof text, "Example:\n  pinpool %s ", command_names[i]);
        assert_contains(help, text);
        (void) snprintf(text, sizeof text, "\n  %s ", command_names[i]);
        assert_contains(pinpool_ok("--help").out, text);
    }
    assert_contains(pinpool_ok("stop", "--help").out, "drops dirty pages");
}
END_TEST

/* Looks in `page` for each long option in a command's help. */
static void
assert_options_are_in(const char *page, const char *name, const char *dash)
{
    const char *help = strstr(pinpool_ok(name, "--help").out, "\nOptions:\n");
    const char *end = strstr(help, "\nExample:\n");

    for (const char *next = help; (next = strstr(next, " --")) && next < end;) {
        char spelling[128] = "";
        char *to = spelling;

        for (next++; *next != ' ' && *next != ',' && *next != '\n'; next++)
            to = *next == '-' ? stpcpy(to, dash) : mempcpy(to, next, 1);
        ck_assert_msg(strstr(page, spelling), "%s %s is not documented", name, spelling);
    }
}

START_TEST(the_manual_has_every_option)
{
    const char *page = read_text(source_path(_i ? "man/pinpool.1" : "docs/commands.md"));

    for (size_t i = 0; i < sizeof command_names / sizeof *command_names; i++)
        assert_options_are_in(page, command_names[i], _i ? "\\-" : "-");
}
END_TEST

static const struct {
    const char *arguments[5];
    const char *message;
} misuses[] = {
    {{NULL}, "Commands:"},
    {{"strat"}, "unknown command \"strat\""},
    {{"-D", "x", "start"}, "the command must come before"},
    {{"start", "--nope"}, "unknown option \"--nope\""},
    {{"stop", "-j2"}, "unknown option \"-j\""},
    {{"start", "-D"}, "-D needs a value"},
    {{"start", "-D", ""}, "empty name"},
    {{"stats", "--json=yes"}, "takes no value"},
    {{"stats", "--json", "--prometheus"}, "not both"},
    {{"stop", "-m", "smart"}, "fast or immediate"},
    {{"status", "extra"}, "unexpected argument \"extra\""},
    {{"evict"}, "FILE is missing"},
    {{"evict", "a", "b"}, "unexpected argument \"b\""},
    {{"run", "--"}, "COMMAND is missing"},
    {{"run", "-j", "0", "true"}, "from 1 to 1024"},
    {{"stress", "--seed", "-1"}, "whole number"},
    {{"stress", "--kills", "99999999999999999999"}, "whole number"},
    {{"stress", "--seconds", "nan"}, "number of seconds"},
    {{"\x1b[2J\xff"}, "\\x1b[2J\\xff"},
};

START_TEST(misuse_exits_with_2_and_says_why)
{
    struct outcome outcome = pinpool_exits(2, misuses[_i].arguments[0], misuses[_i].arguments[1],
                                           misuses[_i].arguments[2], misuses[_i].arguments[3]);

    assert_contains(outcome.err, misuses[_i].message);
    assert_inert(outcome.err);
    ck_assert_str_eq(outcome.out, "");
}
END_TEST

START_TEST(a_directory_must_be_named)
{
    ck_assert_int_eq(unsetenv("PINPOOL_DIR"), 0);
    assert_contains(pinpool_exits(2, "start").err, "PINPOOL_DIR");
}
END_TEST

START_TEST(without_a_pool_status_exits_with_3_and_the_rest_fail)
{
    static const char *const names[] = {"stop",    "checkpoint", "stats", "check",   "top",
                                        "buffers", "backends",   "ios",   "settings"};

    ck_assert_str_eq(pinpool_exits(3, "status").out, "stopped\n");
    ck_assert_str_eq(
        member_string(outcome_json(pinpool_exits(3, "status", "-D", "absent", "--json")), "state"),
        "stopped");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_contains(pinpool_exits(1, names[i]).err, "no pool");
    assert_contains(pinpool_exits(1, "prewarm", "file").err, "no pool");
}
END_TEST

/* ---- start, stop, checkpoint ---- */

START_TEST(start_makes_the_directory_and_returns_once_attaching_works)
{
    pp_backend *backend;

    pinpool_ok("start", "-D", "new", SMALL);
    assert_ok(pp_attach("new", &backend));
    assert_contains(pinpool_ok("status", "-D", "new").out, "backends  1 of");
    assert_contains(pinpool_exits(1, "start", "-D", "new").err, "already");
    pinpool_ok("stop", "-D", "new");
    pinpool_exits(3, "status", "-D", "new");
    pp_detach(backend);
}
END_TEST

START_TEST(start_names_a_bad_setting)
{
    assert_contains(pinpool_exits(1, "start", "-c", "io_workers=0").err, "io_workers");
    pinpool_exits(3, "status");
}
END_TEST

START_TEST(checkpoint_and_stop_write_committed_edits_and_an_immediate_stop_does_not)
{
    pinpool_ok("start", SMALL);
    commit_text("first");
    pinpool_ok("checkpoint");
    ck_assert_str_eq(read_text("notes"), "first");
    commit_text("second");
    pinpool_ok("stop");
    ck_assert_str_eq(read_text("notes"), "second");
    pinpool_ok("start", SMALL);
    commit_text("dropped");
    pinpool_ok("stop", "-m", "immediate");
    ck_assert_str_eq(read_text("notes"), "second");
}
END_TEST

static int
listen_for_notice(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    memcpy(address.sun_path, name, strlen(name));
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    ck_assert_int_eq(
        bind(fd, (struct sockaddr *) &address, offsetof(struct sockaddr_un, sun_path) + strlen(name)), 0);
    ck_assert_int_eq(setenv("NOTIFY_SOCKET", name, 1), 0);
    return fd;
}

START_TEST(a_foreground_pool_says_when_it_is_ready_and_stops_on_a_signal)
{
    char name[100];
    char notice[32] = "";

    (void) snprintf(name, sizeof name, "%s/notify-%d", _i ? "@pinpool-test" : test_dir(), getpid());

    int fd = listen_for_notice(name);
    struct running_command command = command_start(ARGUMENTS("start", "--foreground", SMALL));

    ck_assert_int_gt(recv(fd, notice, sizeof notice - 1, 0), 0);
    ck_assert_str_eq(notice, "READY=1");
    commit_text("saved");
    ck_assert_int_eq(launcher_pid(), command.pid);
    ck_assert_int_eq(kill(command.pid, _i ? SIGINT : SIGTERM), 0);

    struct outcome outcome = command_finish(command);

    ck_assert_int_eq(outcome.code, 0);
    ck_assert_str_eq(read_text("notes"), "saved");
    ck_assert_str_ne(outcome.err, "");
    ck_assert_str_eq(outcome.err, read_text("pinpool.log"));
}
END_TEST

/* ---- restart ---- */

START_TEST(restart_keeps_earlier_options_and_reads_the_file_again)
{
    write_text("pinpool.conf", "io_workers = 1\nmax_files = 50\nshared_buffers = 512kB\n");
    pinpool_ok("start", SMALL, "-c", "max_backends=7");
    commit_text("kept");
    write_text("pinpool.conf", "io_workers = 2\nmax_files = 50\nshared_buffers = 512kB\n");
    pinpool_ok("restart", "-c", "max_backends=9");
    pinpool_ok("restart");
    ck_assert_str_eq(read_text("notes"), "kept");
    ck_assert_str_eq(setting("shared_buffers"), "1MB");
    ck_assert_str_eq(setting("max_backends"), "9");
    ck_assert_str_eq(setting("io_workers"), "2");
    pinpool_ok("restart", "--reset");
    ck_assert_str_eq(setting("shared_buffers"), "512kB");
    pinpool_ok("stop");
}
END_TEST

START_TEST(restart_with_a_bad_setting_leaves_the_pool_running)
{
    assert_contains(pinpool_ok("restart", SMALL).err, "no pool was running");

    pid_t launcher = launcher_pid();

    assert_contains(pinpool_exits(1, "restart", "-c", "page_size=3").err, "page_size");
    write_text("pinpool.conf", "shared_bufers = 1GB\n");
    assert_contains(pinpool_exits(1, "restart").err, "left running");
    ck_assert_int_eq(launcher_pid(), launcher);
    pinpool_ok("stop");
}
END_TEST

START_TEST(restart_goes_back_to_the_earlier_options_if_the_new_pool_cannot_start)
{
    pinpool_ok("start", SMALL);
    commit_text("kept");
    assert_contains(pinpool_exits(1, "restart", "-c", "shared_buffers=4096GB").err, "earlier -c settings");
    ck_assert_str_eq(setting("shared_buffers"), "1MB");
    ck_assert_str_eq(read_text("notes"), "kept");
    pinpool_ok("stop");
}
END_TEST

/* ---- run ---- */

START_TEST(run_gives_each_copy_the_pool_and_stops_it_afterwards)
{
    struct outcome outcome =
        pinpool_ok("run", "-D", "pool", "-j", "3", SMALL, "--", "sh", "-c",
                   "cd / && \"$0\" status >/dev/null && echo \"copy $PINPOOL_INDEX\"", build_path("pinpool"));

    assert_contains(outcome.out, "copy 0\n");
    assert_contains(outcome.out, "copy 1\n");
    assert_contains(outcome.out, "copy 2\n");
    ck_assert_uint_eq(strlen(outcome.out), 3 * strlen("copy 0\n"));
    pinpool_exits(3, "status", "-D", "pool");
}
END_TEST

START_TEST(run_fails_if_a_copy_fails_or_cannot_start)
{
    assert_contains(pinpool_exits(1, "run", "-j2", SMALL, "sh", "-c", "exit $((PINPOOL_INDEX * 7))").err,
                    "copy 1 of sh exited with 7");
    assert_contains(pinpool_exits(1, "run", SMALL, "./absent").err, "cannot run ./absent");
    pinpool_exits(3, "status");
}
END_TEST

START_TEST(run_leaves_a_running_pool_alone)
{
    pool_start(SETTINGS("shared_buffers=1MB"));
    assert_contains(pinpool_exits(1, "run", "touch", "ran").err, "already");
    ck_assert_int_ne(access("ran", F_OK), 0);
    pool_stop();
}
END_TEST

START_TEST(run_passes_on_a_signal_and_still_saves_the_pool)
{
    struct running_command command =
        command_start(ARGUMENTS("run", SMALL, "sh", "-c", "touch ran; exec sleep 1000"));

    await_file("ran");
    commit_text("saved");
    ck_assert_int_eq(kill(command.pid, SIGTERM), 0);
    assert_contains(command_finish(command).err, "Terminated");
    ck_assert_str_eq(read_text("notes"), "saved");
    pinpool_exits(3, "status");
}
END_TEST

START_TEST(the_pool_of_a_killed_run_saves_itself_and_stops)
{
    struct running_command command =
        command_start(ARGUMENTS("run", SMALL, "sh", "-c", "touch ran; exec sleep 1000"));

    await_file("ran");
    commit_text("saved");
    child_kill(command.pid);
    while (pinpool("status").code != 3)
        test_pause();
    ck_assert_str_eq(read_text("notes"), "saved");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("cli");
    TCase *arguments = test_case(suite, "arguments");
    TCase *lifecycle = test_case(suite, "lifecycle");

    tcase_add_test(arguments, version_is_the_library_s);
    tcase_add_test(arguments, every_command_is_listed_and_has_help_with_an_example);
    tcase_add_loop_test(arguments, the_manual_has_every_option, 0, 2);
    tcase_add_loop_test(arguments, misuse_exits_with_2_and_says_why, 0, sizeof misuses / sizeof *misuses);
    tcase_add_test(arguments, a_directory_must_be_named);
    tcase_add_test(arguments, without_a_pool_status_exits_with_3_and_the_rest_fail);
    tcase_add_test(lifecycle, start_makes_the_directory_and_returns_once_attaching_works);
    tcase_add_test(lifecycle, start_names_a_bad_setting);
    tcase_add_test(lifecycle, checkpoint_and_stop_write_committed_edits_and_an_immediate_stop_does_not);
    tcase_add_loop_test(lifecycle, a_foreground_pool_says_when_it_is_ready_and_stops_on_a_signal, 0, 2);
    tcase_add_test(lifecycle, restart_keeps_earlier_options_and_reads_the_file_again);
    tcase_add_test(lifecycle, restart_with_a_bad_setting_leaves_the_pool_running);
    tcase_add_test(lifecycle, restart_goes_back_to_the_earlier_options_if_the_new_pool_cannot_start);
    tcase_add_test(lifecycle, run_gives_each_copy_the_pool_and_stops_it_afterwards);
    tcase_add_test(lifecycle, run_fails_if_a_copy_fails_or_cannot_start);
    tcase_add_test(lifecycle, run_leaves_a_running_pool_alone);
    tcase_add_test(lifecycle, run_passes_on_a_signal_and_still_saves_the_pool);
    tcase_add_test(lifecycle, the_pool_of_a_killed_run_saves_itself_and_stops);
    return suite;
}
