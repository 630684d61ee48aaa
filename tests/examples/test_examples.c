/* test_examples.c - the programs in examples/ do what they say. */
#include "tests/support/deaths.h"
#include "tests/support/program.h"

#include "proc/control.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int
counter_on_disk(const char *path)
{
    FILE *file = fopen(path, "re");
    int count = 0;

    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fread(&count, sizeof count, 1, file), 1);
    ck_assert_int_eq(fclose(file), 0);
    return count;
}

START_TEST(hello_keeps_the_survivors_edits_and_not_the_victims)
{
    const char *output = program_exits(0, build_path("examples/hello"));

    ck_assert_ptr_nonnull(strstr(output, "counted to 3\n"));
    ck_assert_ptr_null(strstr(output, "worker 0"));
    ck_assert_int_eq(counter_on_disk("hello-pool/counter"), 3);

    program_exits(0, build_path("examples/hello"), "hello-pool");
    ck_assert_int_eq(counter_on_disk("hello-pool/counter"), 6);
}
END_TEST

START_TEST(hello_says_why_it_cannot_run)
{
    ck_assert_ptr_nonnull(strstr(program_exits(1, build_path("examples/hello"), "/dev/null/x"), "/dev/null"));
}
END_TEST

START_TEST(btree_finds_every_key_and_all_the_money_in_a_new_tree_and_in_an_old_one)
{
    for (int run = 0; run < 2; run++)
        ck_assert_ptr_nonnull(strstr(program_exits(0, build_path("examples/btree"), "."),
                                     "found 100000 of 100000 keys in a tree of 3 levels\n"
                                     "the balances add up to 100000000\n"));
}
END_TEST

enum {
    MOVES = 1000 /* of one run of the bank, each of another amount */
};

/* Asserts that the journal explains the balances, and counts its lines for each amount. Gives the savings. */
static long
audit_bank(int moves[MOVES + 1])
{
    FILE *journal = fopen("journal", "re");
    char line[64];
    long saved = 0;

    ck_assert_ptr_nonnull(journal);
    while (fgets(line, sizeof line, journal)) {
        long amount = strtol(line, NULL, 10);

        ck_assert(amount >= 1 && amount <= MOVES);
        moves[amount]++;
        saved += strstr(line, " from checking to savings\n") ? amount : -amount;
    }
    ck_assert_int_eq(fclose(journal), 0);
    ck_assert_int_eq((int64_t) word_on_disk("savings", 0), saved);
    ck_assert_int_eq((int64_t) word_on_disk("checking", 0), -saved);
    return saved;
}

START_TEST(the_banks_journal_explains_its_balances)
{
    int moves[MOVES + 1] = {0};

    for (int run = 0; run < 2; run++)
        program_exits(0, build_path("examples/bank"), ".");
    ck_assert_int_eq(audit_bank(moves), -1000);
    for (int amount = 1; amount <= MOVES; amount++)
        ck_assert_int_eq(moves[amount], 2);
}
END_TEST

/* The receipts go to a pipe that cannot hold them all, so the bank is still at work when its pool stops. */
START_TEST(every_receipt_of_the_bank_outlives_an_immediate_stop)
{
    int moves[MOVES + 1] = {0}, receipts[MOVES + 1] = {0}, count = 0;
    char line[64];

    write_text("pinpool.conf", "wal_delay = 1min\n");
    ck_assert_int_eq(mkfifo("receipts", 0600), 0);

    int fd = open("receipts", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *pipe = fdopen(fd, "r");

    ck_assert_int_ge(fcntl(fd, F_SETPIPE_SZ, 4096), 0);
    if (fcntl(fd, F_GETPIPE_SZ) > 4096)
        return (void) printf("skipped: the smallest pipe holds every receipt\n");

    int writer = open("receipts", O_WRONLY | O_CLOEXEC); /* or a read before the bank's open would end it */
    struct running_command bank = program_start(
        (const char *[]){"sh", "-c", "exec \"$0\" . >receipts", build_path("examples/bank"), NULL}, true);

    ck_assert_int_eq(fcntl(fd, F_SETFL, 0), 0);
    while (fgets(line, sizeof line, pipe)) {
        receipts[strtol(line, NULL, 10)]++;
        if (++count == 100) {
            assert_ok(control_stop(test_dir(), true));
            ck_assert_int_eq(close(writer), 0);
        }
    }
    ck_assert_int_eq(fclose(pipe), 0);
    ck_assert_int_eq(command_finish(bank).code, 1);
    pool_start(NULL);
    pool_stop();
    audit_bank(moves);
    for (int amount = 1; amount <= MOVES; amount++)
        ck_assert_int_ge(moves[amount], receipts[amount]);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("examples");
    TCase *tcase = test_case(suite, "examples");

    tcase_add_test(tcase, hello_keeps_the_survivors_edits_and_not_the_victims);
    tcase_add_test(tcase, hello_says_why_it_cannot_run);
    tcase_add_test(tcase, btree_finds_every_key_and_all_the_money_in_a_new_tree_and_in_an_old_one);
    tcase_add_test(tcase, the_banks_journal_explains_its_balances);
    tcase_add_test(tcase, every_receipt_of_the_bank_outlives_an_immediate_stop);
    return suite;
}
