/* test_live_store.c - requests to a real store, which `make check-remote` starts. */
#include "remote/store.h"
#include "tests/support/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 60000,
    MANY = 1005, /* a page of a listing has 1000 */
    LARGE = 3 << 20
};

#define REQUEST(...) ((struct store_request){.deadline = clock_after_ms(PATIENCE_MS), __VA_ARGS__})

static struct store *store;

static void
open_store(const char *bucket)
{
    char url[128];

    ck_assert_msg(getenv("AWS_ENDPOINT_URL"), "run this through `make check-remote`");
    (void) snprintf(url, sizeof url, "s3://%s/a b+c&d=\xc3\xa9/%d", bucket, (int) getpid());
    store_close(store);
    assert_ok(store_open(url, NULL, NULL, &store));
}

START_TEST(an_object_is_written_read_by_range_and_deleted)
{
    char *large = malloc(LARGE);
    char part[100];

    open_store("pinpool");
    for (int i = 0; i < LARGE; i++)
        large[i] = (char) (i % 251);
    assert_ok(store_do(store, &REQUEST(.verb = STORE_PUT, .key = "large", .body = large, .length = LARGE)));

    struct store_request whole = REQUEST(.key = "large", .length = LARGE);

    assert_ok(store_do(store, &whole));
    ck_assert(whole.bytes == LARGE && memcmp(whole.into, large, LARGE) == 0);
    assert_ok(store_do(
        store, &REQUEST(.key = "large", .into = part, .length = 100, .is_range = true, .offset = 777)));
    ck_assert_mem_eq(part, large + 777, 100);
    for (uint64_t offset = LARGE - 99; offset < LARGE + 99; offset += 99)
        assert_fails(store_do(store, &REQUEST(.key = "large", .into = part, .length = 100, .is_range = true,
                                              .offset = offset)),
                     EBADMSG, "cut short");
    assert_fails(store_do(store, &REQUEST(.key = "large", .length = LARGE - 1)), EBADMSG, "longer");
    ck_assert_int_eq(store_do(store, &REQUEST(.key = "large", .length = LARGE, .if_etag = whole.etag)),
                     STORE_UNCHANGED);
    for (int i = 0; i < 2; i++)
        assert_ok(store_do(store, &REQUEST(.verb = STORE_DELETE, .key = "large")));
    assert_fails(store_do(store, &REQUEST(.key = "large", .length = 1)), ENOENT, "/large: there is no such");
    free(whole.into);
    free(large);
}
END_TEST

static int
count_in_order(void *count, const char *name, uint64_t bytes, time_t modified)
{
    ck_assert_int_eq(strtol(name, NULL, 10), (*(int *) count)++);
    ck_assert(bytes == 1 && labs(modified - time(NULL)) < 600);
    return 0;
}

START_TEST(the_probe_passes_and_leaves_nothing)
{
    int count = 0;

    open_store("pinpool");
    assert_ok(store_probe(store, clock_after_ms(PATIENCE_MS)));
    assert_ok(store_list(store, "", PATIENCE_MS, count_in_order, &count));
    ck_assert_int_eq(count, 0);
}
END_TEST

START_TEST(a_listing_goes_on_past_its_first_page)
{
    struct store_request *requests = calloc(MANY, sizeof *requests);
    int count = 0;

    open_store("pinpool");
    for (int i = 0; i < MANY; i++) {
        requests[i] = REQUEST(.verb = STORE_PUT, .body = "x", .length = 1);
        (void) snprintf(requests[i].key, STORE_KEY_BYTES, "folder/%04d", i);
        store_start(store, &requests[i]);
        while (store->under_way > (i + 1 < MANY ? 16 : 0))
            assert_ok(store_result(store_next(store, NO_DEADLINE)));
    }
    assert_ok(store_list(store, "folder/", PATIENCE_MS, count_in_order, &count));
    ck_assert_int_eq(count, MANY);
    free(requests);
}
END_TEST

START_TEST(a_wrong_bucket_secret_or_key_is_named)
{
    open_store("no-such-bucket");
    assert_fails(store_do(store, &REQUEST(.key = "any", .length = 1)), ENXIO, "the bucket does not exist");
    setenv("AWS_SECRET_ACCESS_KEY", "another-secret", 1);
    open_store("pinpool");
    assert_fails(store_probe(store, clock_after_ms(PATIENCE_MS)), EACCES, "the secret key is wrong");
    setenv("AWS_ACCESS_KEY_ID", "another-key", 1);
    open_store("pinpool");
    assert_fails(store_probe(store, clock_after_ms(PATIENCE_MS)), EACCES, "does not know the access key");
}
END_TEST

START_TEST(https_is_verified)
{
    struct store_request request = REQUEST(.key = "key", .length = 4096);
    char endpoint[64] = "https://";
    char said[256] = "";

    program_exits(0, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                  "-nodes", "-keyout", "server.key", "-out", "server.pem", "-subj", "/CN=test", "-addext",
                  "subjectAltName=IP:127.0.0.1");
    ck_assert_int_eq(mkdir("bucket", 0700), 0);
    write_text("bucket/key", "value");

    struct running_command server =
        program_start((const char *const[]){"openssl", "s_server", "-WWW", "-accept", "127.0.0.1:0", "-key",
                                            "server.key", "-cert", "server.pem", NULL},
                      true);

    while (pread(server.out_fd, said, sizeof said - 1, 0) >= 0 && !strstr(said, "ACCEPT "))
        test_pause();
    ck_assert_int_eq(sscanf(strstr(said, "ACCEPT "), "ACCEPT %40s", endpoint + strlen(endpoint)), 1);
    assert_ok(store_open("s3://bucket", endpoint, NULL, &store));
    assert_fails(store_do(store, &request), EKEYREJECTED, "AWS_CA_BUNDLE");
    store_close(store);

    setenv("AWS_CA_BUNDLE", "server.pem", true);
    assert_ok(store_open("s3://bucket", endpoint, NULL, &store));
    assert_ok(store_do(store, &request));
    ck_assert_mem_eq(request.into, "value", 5);
    free(request.into);
    child_kill(server.pid);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("live_store");
    TCase *tcase = test_case(suite, "requests");

    tcase_add_test(tcase, an_object_is_written_read_by_range_and_deleted);
    tcase_add_test(tcase, the_probe_passes_and_leaves_nothing);
    tcase_add_test(tcase, a_listing_goes_on_past_its_first_page);
    tcase_add_test(tcase, a_wrong_bucket_secret_or_key_is_named);
    tcase_add_test(tcase, https_is_verified);
    return suite;
}
