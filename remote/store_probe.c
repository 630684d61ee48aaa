/* store_probe.c - finds out whether a store honours conditions on writes. Some accept them, and write anyway.
 */
#include "remote/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

enum {
    PAUSE_MS = 50
};

struct probe {
    struct store *store;
    struct store_request request;
    char etag[STORE_ETAG_BYTES];
};

/* With no `etag`, only if it is absent. */
static int
write_if(struct probe *probe, const char *etag, const char *text)
{
    struct store_request *request = &probe->request;

    request->verb = STORE_PUT;
    request->if_etag = etag;
    request->if_absent = !etag;
    request->body = text;
    request->length = strlen(text);
    return store_do(probe->store, request);
}

static int
expect_refusal(struct probe *probe, const char *etag)
{
    int status = write_if(probe, etag, "a write that must be refused");

    if (status == 0)
        return fail(ENOTSUP, "%s: this store ignores %s on a write, so it could not keep a second writer out",
                    probe->store->address.name, etag ? "If-Match" : "If-None-Match");
    return status == -ESTALE ? 0 : status;
}

static int
try_conditions(struct probe *probe)
{
    struct store *store = probe->store;
    int status = write_if(probe, NULL, "the first version");

    memcpy(probe->etag, probe->request.etag, sizeof probe->etag);
    if (status < 0 || (status = expect_refusal(probe, NULL)) < 0)
        return status;
    store->wants_bare_etags = false;
    if ((status = write_if(probe, probe->etag, "the second version")) == -ESTALE) {
        store->wants_bare_etags = true;
        status = write_if(probe, probe->etag, "the second version");
    }
    if (status == -ESTALE)
        return fail(ENOTSUP, "%s: this store refuses a write whose If-Match holds", store->address.name);
    return status < 0 ? status : expect_refusal(probe, probe->etag);
}

/* A lost answer leaves the object in doubt, so each round has its own. */
int
store_probe(struct store *self, uint64_t deadline)
{
    for (;; clock_sleep(PAUSE_MS * NS_PER_MS)) {
        struct probe probe = {self, .request = {.deadline = deadline}};
        struct store_request removal = {.verb = STORE_DELETE, .deadline = deadline};
        struct first_error first = {0};
        uint64_t name;

        if (getrandom(&name, sizeof name, 0) < 0)
            return fail_errno("cannot name an object");
        (void) snprintf(removal.key, sizeof removal.key, "probe-%016" PRIx64, name);
        memcpy(probe.request.key, removal.key, sizeof removal.key);

        int status = first_error_note(&first, try_conditions(&probe));

        if (status == 0 || status == -EAGAIN || status == -ENOTSUP)
            first_error_note(&first, store_do(self, &removal));
        if (status != -EAGAIN)
            return first_error_raise(&first);
        if (clock_after_ms(PAUSE_MS) >= deadline)
            return first_error_raise(&first), -EIO;
    }
}
