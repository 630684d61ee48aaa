/* test_examples.c - the programs in examples/ do what they say. */
#include "tests/support/deaths.h"
#include "tests/support/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

START_TEST(the_banks_journal_explains_its_balances)
{
    char line[64];
    int lines = 0;
    long saved = 0;

    for (int run = 0; run < 2; run++)
        program_exits(0, build_path("examples/bank"), ".");

    FILE *journal = fopen("journal", "re");

    ck_assert_ptr_nonnull(journal);
    for (; fgets(line, sizeof line, journal); lines++)
        saved += strtol(line, NULL, 10) * (strstr(line, " from checking to savings\n") ? 1 : -1);
    ck_assert_int_eq(fclose(journal), 0);
    ck_assert_int_eq(lines, 2000);
    ck_assert_int_eq(saved, -1000);
    ck_assert_int_eq((int64_t) word_on_disk("savings", 0), saved);
    ck_assert_int_eq((int64_t) word_on_disk("checking", 0), -saved);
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
    return suite;
}
