/* test_text.c - whatever the bytes, text_escape() gives one harmless line. */
#include "base/text.h"
#include "tests/support/harness.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void
assert_escapes(const char *from, size_t room, const char *expected)
{
    char *to = malloc(room);

    ck_assert_str_eq(text_escape(to, room, from), expected);
    free(to);
}

START_TEST(printable_text_is_unchanged)
{
    const char *text = "a 'b' \"c\" %s \u00e9 \u8868 \U0001f418 \U0010ffff";

    assert_escapes(text, 64, text);
}
END_TEST

START_TEST(control_characters_become_hex)
{
    assert_escapes("a\nb\r\t\x1b[2J\x7f", 64, "a\\x0ab\\x0d\\x09\\x1b[2J\\x7f");
    assert_escapes("\xc2\x9b", 64, "\\xc2\\x9b");
}
END_TEST

START_TEST(line_separators_and_direction_overrides_become_hex)
{
    const char right_to_left[] = {'\xe2', '\x80', '\xae', '\0'};

    assert_escapes("\xe2\x80\xa8", 64, "\\xe2\\x80\\xa8");
    assert_escapes(right_to_left, 64, "\\xe2\\x80\\xae");
}
END_TEST

START_TEST(backslash_is_doubled_so_that_escapes_are_unambiguous)
{
    assert_escapes("\\x0a", 64, "\\\\x0a");
}
END_TEST

START_TEST(bytes_that_are_not_utf8_become_hex)
{
    assert_escapes("caf\xe9!", 64, "caf\\xe9!");
    assert_escapes("\xc0\xaf", 64, "\\xc0\\xaf");                   /* too long a form of '/' */
    assert_escapes("\xed\xa0\x80", 64, "\\xed\\xa0\\x80");          /* a surrogate */
    assert_escapes("\xf4\x90\x80\x80", 64, "\\xf4\\x90\\x80\\x80"); /* past U+10FFFF */
    assert_escapes("\xe8\xa1", 64, "\\xe8\\xa1");                   /* cut short */
}
END_TEST

START_TEST(cut_falls_between_characters_and_escapes)
{
    assert_escapes("abc", 1, "");
    assert_escapes("a\u8868b", 4, "a");
    assert_escapes("a\u8868b", 5, "a\u8868");
    assert_escapes("a\nb", 5, "a");
    assert_escapes("a\\b", 3, "a");
}
END_TEST

START_TEST(random_bytes_give_text_that_the_c_library_decodes)
{
    uint64_t seed = test_seed(1);

    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int round = 0; round < 20000; round++) {
        uint64_t from[2] = {test_random(&seed), 0};
        char to[40];

        text_escape(to, 1 + test_random(&seed) % sizeof to, (const char *) from);
        if (mbstowcs(NULL, to, 0) == (size_t) -1 || strpbrk(to, "\n\r\x1b"))
            ck_abort_msg("round %d gave \"%s\"", round, to);
    }
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("text");
    TCase *tcase = test_case(suite, "escape");

    tcase_add_test(tcase, printable_text_is_unchanged);
    tcase_add_test(tcase, control_characters_become_hex);
    tcase_add_test(tcase, line_separators_and_direction_overrides_become_hex);
    tcase_add_test(tcase, backslash_is_doubled_so_that_escapes_are_unambiguous);
    tcase_add_test(tcase, bytes_that_are_not_utf8_become_hex);
    tcase_add_test(tcase, cut_falls_between_characters_and_escapes);
    tcase_add_test(tcase, random_bytes_give_text_that_the_c_library_decodes);
    return suite;
}
