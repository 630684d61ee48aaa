/* test_store.c - stores that a pool must not trust or cannot use, credentials, and what users type. */
#include "tests/remote/mock.h"

#include "cli/restore/restore.h"
#include "remote/head.h"

#include <stdlib.h>
#include <unistd.h>

static const char *
refused_start(void)
{
    const char *message =
        pinpool_exits(1, "start", "-c", "shared_buffers=1MB", "-c", ("remote=" MOCK_URL)).err;

    ck_assert_ptr_null(strstr(message, MOCK_KEY));
    pinpool_exits(3, "status");
    return message;
}

#ifdef HAVE_LIBCURL

START_TEST(a_store_that_ignores_conditions_is_refused)
{
    mock_start();
    assert_contains(refused_start(), "ignores If-None-Match");
}
END_TEST

static const struct {
    struct mock answer;
    const char *cause;
} refusals[] = {
    {{403, .code = "RequestTimeTooSkewed"}, "clock"},     {{403, .code = "InvalidAccessKeyId"}, "access key"},
    {{400, .code = "ExpiredToken"}, "token has expired"}, {{301, .code = "PermanentRedirect"}, "region"},
    {{403, .code = "AccessDenied"}, "not allowed"},       {{404, .code = ""}, "status 404"},
};

START_TEST(a_refusal_at_the_start_is_named)
{
    *mock_start() = refusals[_i].answer;
    assert_contains(refused_start(), refusals[_i].cause);
}
END_TEST

START_TEST(credentials_are_read_again_when_they_expire)
{
    struct store_request request = {STORE_PUT, "key", "x", .length = 1, .deadline = NO_DEADLINE};
    struct store *store;

    *mock_start() = (struct mock){400, "ExpiredToken", "fresh-token"};
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials", true);
    assert_fails(store_open(MOCK_URL, NULL, NULL, &store), EACCES, "no credentials");
    write_text("credentials",
               "[default]\naws_access_key_id=a\naws_secret_access_key=b\naws_session_token=stale\n");
    assert_ok(store_open(MOCK_URL, NULL, NULL, &store));
    assert_fails(store_do(store, &request), EACCES, "expired");
    write_text("credentials",
               "\xef\xbb\xbf[other]\r\naws_session_token = no\r\n[default]\r\naws_access_key_id = a\r\n"
               "aws_secret_access_key = b\r\naws_session_token = fresh-token\r\n");
    assert_ok(store_do(store, &request));
    store_close(store);
}
END_TEST

START_TEST(a_head_that_no_reader_would_take_is_not_sent)
{
    struct bucket_head head = {
        {.term = 2}, .first_log = 1, .page_bytes = 8192, .span_count = 2, .spans = {{1, 1}, {1, 2}}};
    struct bucket bucket = {0};

    mock_start();
    assert_ok(store_open(MOCK_URL, NULL, NULL, &bucket.store));
    assert_fails(head_replace(&bucket, &head), EINVAL, "not sent");
    head.span_count = 1;
    assert_ok(head_replace(&bucket, &head));
    ck_assert_uint_eq(bucket.store->totals.requests[STORE_PUT], 1);
    store_close(bucket.store);
}
END_TEST

#else

START_TEST(a_build_without_libcurl_says_so)
{
    mock_start();
    assert_contains(refused_start(), "without libcurl");
    assert_contains(pinpool_exits(1, "restore", MOCK_URL, "copy").err, "without libcurl");
}
END_TEST

#endif

START_TEST(credentials_in_a_url_are_not_repeated)
{
    struct address address;

    assert_fails(address_parse("s3://key:hid/den@bucket/prefix", NULL, NULL, &address), EINVAL,
                 "AWS_ACCESS_KEY_ID");
    ck_assert_ptr_null(strstr(error_message(), "hid"));
    assert_ok(address_parse("s3://bucket/me@12:00", NULL, NULL, &address));
}
END_TEST

START_TEST(a_listing_s_text_is_unescaped)
{
    static const char xml[] = "<A><Key>a&amp;b&lt;&#34;&#x27;&amp;amp;&c&#</Key></A>";
    char text[64];

    ck_assert(store_xml_text(xml, xml + strlen(xml), "Key", text, sizeof text));
    ck_assert_str_eq(text, "a&b<\"'&amp;&c&#");
}
END_TEST

START_TEST(times_are_read_as_people_write_them)
{
    static const char *const same[] = {"2026-03-01T14:05:00Z",
                                       "2026-03-01T14:05Z",
                                       "2026-03-01 14:05:00 UTC",
                                       "2026-03-01 15:05",
                                       "2026-03-01T09:05:00-05:00",
                                       "2026-03-01 19:35 +0530",
                                       "@1772373900",
                                       "@1772373900.0"};
    static const char *const bad[] = {
        "",  "yesterday", "2026-02-30", "2026-03-01T25:00", "2026-03-01T14",        "14:05",
        "@", "@-1",       "@1e9",       "1969-01-01",       "2026-03-01 14:05 EST", "@99999999999999999999"};
    const uint64_t expected = 1772373900 * NS_PER_S;
    uint64_t ns;

    setenv("TZ", "CET-1", true);
    for (size_t i = 0; i < sizeof same / sizeof *same; i++)
        ck_assert_msg(moment_parse_time(same[i], &ns) && ns == expected, "%s", same[i]);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        ck_assert_msg(!moment_parse_time(bad[i], &ns), "%s", bad[i]);
    ck_assert(moment_parse_time("2026-03-01T14:05:00,25Z", &ns) && ns == expected + NS_PER_S / 4);
    ck_assert(moment_parse_time(moment_format_time(expected + 1).text, &ns) && ns == expected + 1);
    mock_start();
    assert_contains(pinpool_exits(2, "restore", MOCK_URL, "copy", "--at", "noon").err, "--at takes a time");
    assert_contains(pinpool_exits(2, "restore", MOCK_URL).err, "DEST is missing");
    assert_contains(pinpool_exits(1, "restore", "bucket/prefix", "copy").err, "s3://");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("store");
    TCase *tests = test_case(suite, "store");

#ifdef HAVE_LIBCURL
    tcase_add_test(tests, a_store_that_ignores_conditions_is_refused);
    tcase_add_loop_test(tests, a_refusal_at_the_start_is_named, 0, sizeof refusals / sizeof *refusals);
    tcase_add_test(tests, credentials_are_read_again_when_they_expire);
    tcase_add_test(tests, a_head_that_no_reader_would_take_is_not_sent);
#else
    tcase_add_test(tests, a_build_without_libcurl_says_so);
#endif
    tcase_add_test(tests, credentials_in_a_url_are_not_repeated);
    tcase_add_test(tests, a_listing_s_text_is_unescaped);
    tcase_add_test(tests, times_are_read_as_people_write_them);
    return suite;
}
