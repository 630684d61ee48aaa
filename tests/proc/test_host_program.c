/* test_host_program.c - the descriptor table and the core dump belong to the program that hosts a backend. */
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define POOL SMALL_POOL("io_method=auto")

START_TEST(a_socket_that_has_taken_the_backend_s_number_is_neither_shut_nor_closed)
{
    zero_file("data", 1);
    pool_start(POOL);

    pp_backend *backend = pool_attach();
    int number = backend->socket.fd;
    int own[2];
    pp_file *file;
    char byte;

    ck_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, own) == 0 && dup2(own[0], number) == number);
    assert_ok(pp_open(backend, "data", 0, &file));
    assert_ok(word_commit(backend, file, 0, 7));
    assert_ok(pp_detach(backend));
    ck_assert_int_eq(send(number, "x", 1, MSG_NOSIGNAL), 1);
    ck_assert_int_eq(read(own[1], &byte, 1), 1);

    /* The launcher hears nothing of this detach, and must find it by itself. */
    pool_await_stat("backends", 0);
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    pool_stop();
    ck_assert_uint_eq(word_on_disk("data", 0), 7);
}
END_TEST

static bool
standard_descriptors_are_harmless(pid_t pid)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        char link[64];
        char target[64] = "";

        (void) snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, fd);
        if (readlink(link, target, sizeof target - 1) > 0 && strcmp(target, "/dev/null") != 0)
            return false;
    }
    return true;
}

static void
close_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

static int
look_at_the_whole_pool(pp_backend *backend, int index, void *caller)
{
    bool harmless =
        standard_descriptors_are_harmless(getpid()) && standard_descriptors_are_harmless(*(pid_t *) caller);

    for (uint32_t slot = IO_WORKER_SLOT; slot <= LAUNCHER_SLOT; slot++)
        harmless &= standard_descriptors_are_harmless(slot_pid(backend, slot));
    return harmless ? index : 1;
}

static int
run_with_none(void *arg)
{
    (void) arg;
    close_standard_descriptors();
    return pp_run(test_dir(), POOL, 1, look_at_the_whole_pool, &(pid_t){getpid()}) != 0;
}

static int
attach_with_none(void *arg)
{
    struct conversation conversation;
    pp_backend *backend;

    (void) arg;
    close_standard_descriptors();
    return protocol_order(&conversation, test_dir(), ORDER_ATTACH) != 0 ||
           !standard_descriptors_are_harmless(getpid()) ||
           backend_start(&conversation, NULL, &backend) != 0 || !standard_descriptors_are_harmless(getpid());
}

START_TEST(nothing_of_the_pool_s_takes_a_closed_standard_descriptor)
{
    child_join(child_start(run_with_none, NULL));
    pool_start(POOL);
    child_join(child_start(attach_with_none, NULL));
    pool_stop();
}
END_TEST

START_TEST(a_stray_write_to_what_the_launcher_hands_out_fails)
{
    struct conversation conversation;

    pool_start(SMALL_POOL(_i ? "shared_memory_type=memfd" : "shared_memory_type=auto"));
    assert_ok(protocol_order(&conversation, test_dir(), ORDER_ATTACH));
    for (int i = 0; i < MESSAGE_FDS; i++)
        ck_assert_int_eq(write(conversation.fds[i], "a line for the terminal", 23), -1);
    protocol_hang_up(&conversation);
    pool_stop();
}
END_TEST

static int
is_dumped(pp_backend *backend, int index, void *arg)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    const struct segment *segment = &backend->pool.segment;
    char wanted[64];
    char line[512] = "";

    (void) index, (void) arg;
    ck_assert_ptr_nonnull(maps);
    (void) snprintf(wanted, sizeof wanted, "%lx-%lx ", (unsigned long) segment->base,
                    (unsigned long) (segment->base + segment->bytes));
    while (fgets(line, sizeof line, maps) && !strstr(line, wanted))
        continue;
    while (fgets(line, sizeof line, maps) && !strstr(line, "VmFlags:"))
        continue;
    (void) fclose(maps);
    return !strstr(line, " dd");
}

START_TEST(the_segment_stays_out_of_core_dumps)
{
    assert_ok(pp_run(test_dir(), POOL, 1, is_dumped, NULL));
    pool_start(POOL);

    pp_backend *backend = pool_attach();

    ck_assert(!is_dumped(backend, 0, NULL));
    pp_detach(backend);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("host program");
    TCase *tcase = test_case(suite, "host program");

    tcase_add_test(tcase, a_socket_that_has_taken_the_backend_s_number_is_neither_shut_nor_closed);
    tcase_add_test(tcase, nothing_of_the_pool_s_takes_a_closed_standard_descriptor);
    tcase_add_loop_test(tcase, a_stray_write_to_what_the_launcher_hands_out_fails, 0, 2);
    tcase_add_test(tcase, the_segment_stays_out_of_core_dumps);
    return suite;
}
