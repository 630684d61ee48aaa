/* test_server.c - examples/server.c answers every request, and no wait of one holds up another. */
#include "tests/support/deaths.h"
#include "tests/support/program.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 8192,
    BLOCKS = 1000,
    IN_FLIGHT = 300
};

static struct running_command server;
static struct {
    pp_block block;
    int64_t status;
    char page[PAGE_BYTES];
} reply;

static void
start(const char *const settings[])
{
    pattern_file("data", PAGE_BYTES, 0, BLOCKS);
    pool_start(settings);
    server =
        program_start((const char *[]){build_path("examples/server"), ".", "data", "socket", NULL}, true);
}

static void
finish(void)
{
    pool_assert_idle();
    pool_stop();

    struct outcome outcome = command_finish(server);

    ck_assert_str_eq(outcome.out, "");
    ck_assert_int_eq(outcome.code, 0);
    ck_assert_int_ne(access("socket", F_OK), 0);
}

static int
connect_client(void)
{
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    while (connect(fd, (struct sockaddr *) &address, sizeof address) != 0)
        test_pause();
    return fd;
}

static void
ask(int fd, pp_block block)
{
    ck_assert_int_eq(send(fd, &block, sizeof block, 0), sizeof block);
}

static pp_block
receive_page(int fd)
{
    ck_assert_int_eq(recv(fd, &reply, sizeof reply, 0), sizeof reply);
    ck_assert_int_eq(reply.status, 0);
    ck_assert(pattern_matches(reply.page, PAGE_BYTES, reply.block));
    return reply.block;
}

static void
receive_each_once(int fd, pp_block count)
{
    bool seen[BLOCKS] = {false};

    for (pp_block i = 0; i < count; i++) {
        pp_block block = receive_page(fd);

        ck_assert(block < count && !seen[block]);
        seen[block] = true;
    }
}

static void
signal_workers(const pp_backend *backend, int signal)
{
    const struct member *member = &backend->pool.member;

    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++)
        ck_assert_int_eq(kill(slot_pid(backend, slot), signal), 0);
}

START_TEST(a_hit_is_served_while_hundreds_of_misses_are_in_flight)
{
    start(SETTINGS("shared_buffers=16MB", "io_max_concurrency=512"));

    pp_backend *backend = pool_attach();
    int fd = connect_client();

    ask(fd, BLOCKS - 1);
    receive_page(fd);
    signal_workers(backend, SIGSTOP);
    for (pp_block block = 0; block < IN_FLIGHT; block++)
        ask(fd, block);
    ask(fd, BLOCKS - 1);
    ck_assert_uint_eq(receive_page(fd), BLOCKS - 1);
    ck_assert_uint_eq(pool_stat("ios_in_flight"), IN_FLIGHT);
    signal_workers(backend, SIGCONT);
    receive_each_once(fd, IN_FLIGHT);
    pp_detach(backend);
    finish();
}
END_TEST

START_TEST(a_locked_page_or_a_client_that_reads_nothing_holds_up_no_other)
{
    start(SETTINGS("shared_buffers=16"));

    pp_backend *backend = pool_attach();
    int deaf = connect_client(), fd = connect_client();
    pp_file *file;
    pp_page page;

    assert_ok(pp_open(backend, "data", 0, &file));
    assert_ok(pp_pin(file, BLOCKS - 1, PP_EXCLUSIVE, &page));
    ask(fd, BLOCKS - 1);
    for (pp_block block = 0; block < 200; block++) {
        ask(deaf, block);
        ask(fd, block);
    }
    receive_each_once(fd, 200);
    assert_ok(pp_release(&page));
    ck_assert_uint_eq(receive_page(fd), BLOCKS - 1);
    receive_each_once(deaf, 200);
    pp_detach(backend);
    finish();
}
END_TEST

START_TEST(a_bad_block_gets_its_error_and_a_bad_packet_ends_the_connection)
{
    start(NULL);

    int fd = connect_client();

    ask(fd, BLOCKS);
    ck_assert_int_eq(recv(fd, &reply, sizeof reply, 0), sizeof reply - PAGE_BYTES);
    ck_assert_int_eq(reply.status, -ERANGE);
    ck_assert_int_eq(send(fd, "123456789", 9, 0), 9);
    ck_assert_int_eq(recv(fd, &reply, sizeof reply, 0), 0);
    finish();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("server");
    TCase *tcase = test_case(suite, "server");

    tcase_add_test(tcase, a_hit_is_served_while_hundreds_of_misses_are_in_flight);
    tcase_add_test(tcase, a_locked_page_or_a_client_that_reads_nothing_holds_up_no_other);
    tcase_add_test(tcase, a_bad_block_gets_its_error_and_a_bad_packet_ends_the_connection);
    return suite;
}
