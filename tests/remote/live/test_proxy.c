/* test_proxy.c - each of the proxy's fates does what it says, and the store's client copes with it. */
#include "remote/store.h"
#include "tests/remote/proxy.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUEST(ms, ...) (&(struct store_request){.key = "key", .deadline = clock_after_ms(ms), __VA_ARGS__})

enum {
    PATIENCE_MS = 60000,
    BRIEF_MS = 200,
    LARGE = 2 << 20 /* libcurl asks before it sends so much */
};

START_TEST(a_write_is_made_or_not_as_its_fate_says)
{
    static char sent[LARGE] = "first", received[LARGE];
    enum fate fate = (enum fate) _i;
    struct proxy *proxy = proxy_start(getenv("AWS_ENDPOINT_URL"));
    struct store *store;
    char url[256];

    ck_assert_msg(proxy, "run this through `make check-remote`");
    (void) snprintf(url, sizeof url, "s3://pinpool/proxy%s", test_dir());
    assert_ok(store_open(url, proxy->endpoint, NULL, &store));
    proxy_doom(proxy, fate);
    ck_assert_int_eq(store_do(store, REQUEST(fate == FATE_SILENCE ? BRIEF_MS : PATIENCE_MS, .verb = STORE_PUT,
                                             .if_absent = true, .body = sent, .length = LARGE)),
                     fate >= FATE_STALL ? 0 : -EAGAIN);
    if (fate < FATE_STALL)
        ck_assert_int_eq(store_do(store, REQUEST(BRIEF_MS, .into = received, .length = LARGE)), -EIO);
    proxy_doom(proxy, FATE_PASS);

    int status;

    while ((status = store_do(store, REQUEST(PATIENCE_MS, .into = received, .length = LARGE))) == -ENOENT &&
           fate == FATE_LATE)
        test_pause();
    ck_assert_int_eq(status, fate < FATE_REPLY_LOST ? -ENOENT : 0);
    ck_assert_str_eq(received, status ? "" : sent);
    store_close(store);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("proxy");

    tcase_add_loop_test(test_case(suite, "fates"), a_write_is_made_or_not_as_its_fate_says, 0, FATES);
    return suite;
}
