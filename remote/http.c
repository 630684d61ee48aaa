/* http.c - signed HTTP exchanges, through libcurl. */
#include "remote/http.h"

#include "base/error.h"

#ifdef HAVE_LIBCURL

#include "base/clock.h"
#include "base/conf.h"
#include "shmem/layout.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(HTTP_COMPLAINT_BYTES >= CURL_ERROR_SIZE, "libcurl writes its message there");

enum {
    OLDEST_LIBCURL = 0x075700, /* 7.87: the first that signs with the caller's x-amz-content-sha256 */
    CONNECT_MS = 5000,
    SILENT_S = 10, /* an exchange that moves no byte for so long has failed */
    TRANSFER_BYTES = 512 << 10,
    KEPT_CONNECTIONS = 128
};

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(version_info) X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_cleanup) X(easy_strerror) \
    X(slist_append) X(slist_free_all) X(multi_init) X(multi_setopt) X(multi_add_handle) \
    X(multi_remove_handle) X(multi_perform) X(multi_poll) X(multi_info_read) X(multi_cleanup)
/* clang-format on */

struct http {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it names a member */
#define DECLARE(name) __typeof__(curl_##name) *name;
    CURL_FUNCTIONS(DECLARE)
    CURLM *multi;
    char signing[96];
};

static int
load(struct http *self)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;

#define FIND(name)                                                                                           \
    is_whole = is_whole && (self->name = (__typeof__(self->name)) dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(FIND)
    if (!is_whole)
        return fail(ENOTSUP, "an object store needs libcurl: %s", dlerror());
    if (self->version_info(CURLVERSION_NOW)->version_num < OLDEST_LIBCURL)
        return fail(ENOTSUP, "an object store needs libcurl 7.87 or later, and this is %s",
                    self->version_info(CURLVERSION_NOW)->version);
    return 0;
}

int
http_open(const char *region, struct http **http)
{
    struct http *self = calloc(1, sizeof *self);
    int status = self ? load(self) : fail_os(ENOMEM, "cannot load libcurl");

    /* An easy handle's creation initialises the library. */
    if (status == 0)
        self->easy_cleanup(self->easy_init());
    if (status == 0 && !(self->multi = self->multi_init()))
        status = fail_os(ENOMEM, "cannot start libcurl");
    if (status < 0) {
        free(self);
        return status;
    }
    self->multi_setopt(self->multi, CURLMOPT_MAXCONNECTS, (long) KEPT_CONNECTIONS);
    (void) snprintf(self->signing, sizeof self->signing, "aws:amz:%s:s3", region);
    *http = self;
    return 0;
}

void
http_close(struct http *self)
{
    self->multi_cleanup(self->multi);
    free(self);
}

/* ---- What libcurl calls ---- */

static size_t
give_body(char *to, size_t size, size_t count, void *context)
{
    struct http_exchange *exchange = context;
    size_t bytes = min_u64(size * count, exchange->body_bytes - exchange->sent);

    if (bytes > 0)
        memcpy(to, (const char *) exchange->body + exchange->sent, bytes);
    exchange->sent += bytes;
    return bytes;
}

static void
take_field(const char *line, const char *name, char value[HTTP_HEADER_BYTES])
{
    size_t length = strlen(name);

    for (size_t i = 0; i < length; i++)
        if (conf_lower(line[i]) != name[i])
            return;
    line = conf_skip_blanks(line + length);
    (void) snprintf(value, HTTP_HEADER_BYTES, "%.*s", (int) strcspn(line, "\r\n"), line);
}

static size_t
take_header(char *from, size_t size, size_t count, void *context)
{
    struct http_exchange *exchange = context;
    char line[2 * HTTP_HEADER_BYTES];

    (void) snprintf(line, sizeof line, "%.*s", (int) min_u64(size * count, sizeof line), from);
    if (strncmp(line, "HTTP/", strlen("HTTP/")) == 0)
        exchange->code = strtol(line + strcspn(line, " "), NULL, 10);
    take_field(line, "etag:", exchange->etag);
    take_field(line, "content-range:", exchange->content_range);
    take_field(line, "x-amz-bucket-region:", exchange->bucket_region);
    return size * count;
}

/* What it allocates has a NUL after the body. */
static int
make_room(struct http_exchange *exchange, size_t bytes)
{
    if (bytes > exchange->room)
        return -EMSGSIZE;
    if (exchange->into && (!exchange->allocated || bytes < exchange->allocated))
        return 0;

    size_t capacity = min_u64(2 * bytes, exchange->room) + 1;
    char *grown = realloc(exchange->into, capacity);

    if (!grown)
        return -ENOMEM;
    exchange->into = grown;
    exchange->allocated = capacity;
    return 0;
}

static size_t
take_body(char *from, size_t size, size_t count, void *context)
{
    struct http_exchange *exchange = context;
    size_t bytes = size * count;

    if (exchange->code / 100 != 2 || (!exchange->into && exchange->room == 0)) {
        size_t used = strlen(exchange->complaint);

        (void) snprintf(exchange->complaint + used, sizeof exchange->complaint - used, "%.*s", (int) bytes,
                        from);
        return bytes;
    }
    if ((exchange->error = make_room(exchange, exchange->bytes + bytes)) < 0)
        return 0;
    memcpy(exchange->into + exchange->bytes, from, bytes);
    exchange->bytes += bytes;
    if (exchange->allocated)
        exchange->into[exchange->bytes] = '\0';
    return bytes;
}

/* ---- Exchanges ---- */

static bool
add_header(const struct http *self, struct http_exchange *exchange, const char *header)
{
    struct curl_slist *list = self->slist_append(exchange->header_list, header);

    if (list)
        exchange->header_list = list;
    return list;
}

/* Our objects have checksums of their own, so hashing a payload for its signature would add nothing. */
static bool
add_headers(const struct http *self, struct http_exchange *exchange, const struct credentials *credentials)
{
    char token[CREDENTIAL_TOKEN_BYTES + HTTP_HEADER_BYTES];
    bool added = add_header(self, exchange, "x-amz-content-sha256: UNSIGNED-PAYLOAD");

    for (int i = 0; i < HTTP_MOST_HEADERS; i++)
        added = added && (!exchange->headers[i] || add_header(self, exchange, exchange->headers[i]));
    (void) snprintf(token, sizeof token, "x-amz-security-token: %s", credentials->token);
    return added && (!*credentials->token || add_header(self, exchange, token));
}

/*
 * There is no callback to rewind a body with. So libcurl cannot quietly send a write again when a kept
 * connection breaks, which could turn a conditional write that was made into one that seems to have been
 * refused.
 */
static bool
configure(const struct http *self, struct http_exchange *exchange, const struct credentials *credentials)
{
    const char *bundle = getenv("AWS_CA_BUNDLE");
    uint64_t now = clock_now();
    uint64_t left_ms = exchange->deadline > now ? (exchange->deadline - now) / NS_PER_MS + 1 : 1;
    bool is_put = strcmp(exchange->method, "PUT") == 0;

#define SET(option, value) (self->easy_setopt(exchange->transfer, CURLOPT_##option, (value)) == CURLE_OK)
    return SET(PRIVATE, exchange) && SET(ERRORBUFFER, exchange->complaint) && SET(NOSIGNAL, 1L) &&
           SET(URL, exchange->url) && SET(CUSTOMREQUEST, exchange->method) &&
           SET(HTTPHEADER, exchange->header_list) && SET(HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1) &&
           SET(AWS_SIGV4, self->signing) && SET(USERNAME, credentials->key_id) &&
           SET(PASSWORD, credentials->secret) &&
           (!bundle || !*bundle || (SET(CAINFO, bundle) && SET(CAPATH, NULL))) &&
           SET(CONNECTTIMEOUT_MS, (long) CONNECT_MS) && SET(LOW_SPEED_LIMIT, 1L) &&
           SET(LOW_SPEED_TIME, (long) SILENT_S) &&
           (exchange->deadline == NO_DEADLINE || SET(TIMEOUT_MS, (long) left_ms)) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, exchange) && SET(WRITEFUNCTION, take_body) &&
           SET(WRITEDATA, exchange) &&
           (exchange->room < TRANSFER_BYTES || SET(BUFFERSIZE, (long) TRANSFER_BYTES)) &&
           (!is_put || (SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t) exchange->body_bytes) &&
                        SET(READFUNCTION, give_body) && SET(READDATA, exchange)));
}

static void
end(const struct http *self, struct http_exchange *exchange, bool keep_body)
{
    self->multi_remove_handle(self->multi, exchange->transfer);
    self->easy_cleanup(exchange->transfer);
    self->slist_free_all(exchange->header_list);
    exchange->transfer = exchange->header_list = NULL;
    if (!keep_body && exchange->allocated) {
        free(exchange->into);
        exchange->into = NULL;
    }
}

int
http_start(struct http *self, struct http_exchange *exchange, const struct credentials *credentials)
{
    if ((exchange->transfer = self->easy_init()) && add_headers(self, exchange, credentials) &&
        configure(self, exchange, credentials) &&
        self->multi_add_handle(self->multi, exchange->transfer) == CURLM_OK)
        return 0;
    end(self, exchange, false);
    return fail(ENOMEM, "libcurl cannot make a request");
}

void
http_abandon(struct http *self, struct http_exchange *exchange)
{
    end(self, exchange, false);
}

static struct http_exchange *
take_ended(const struct http *self)
{
    int left;
    const CURLMsg *message = self->multi_info_read(self->multi, &left);
    struct http_exchange *exchange;

    if (!message)
        return NULL;
    self->easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **) &exchange);

    CURLcode result = message->data.result;

    if (result != CURLE_OK && exchange->error == 0)
        exchange->error = result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE
                              ? -EKEYREJECTED
                              : -EIO;
    if (result != CURLE_OK && (!*exchange->complaint || result == CURLE_SEND_FAIL_REWIND))
        (void) snprintf(exchange->complaint, sizeof exchange->complaint, "%s",
                        self->easy_strerror(result == CURLE_SEND_FAIL_REWIND ? CURLE_GOT_NOTHING : result));
    end(self, exchange, result == CURLE_OK);
    return exchange;
}

struct http_exchange *
http_next(struct http *self, uint64_t deadline)
{
    struct http_exchange *ended = take_ended(self);

    for (int running; !ended;) {
        self->multi_perform(self->multi, &running);

        uint64_t now = clock_now();

        if ((ended = take_ended(self)) || now >= deadline)
            break;
        self->multi_poll(self->multi, NULL, 0, (int) divide_up(min_u64(deadline - now, NS_PER_S), NS_PER_MS),
                         NULL);
    }
    return ended;
}

#else

int
http_open(const char *region, struct http **http)
{
    (void) region, (void) http;
    return fail(ENOTSUP, "this pinpool was built without libcurl, which an object store needs");
}

/* Nobody can have a `struct http` to call these with. */

void
http_close(struct http *self)
{
    (void) self;
}

int
http_start(struct http *self, struct http_exchange *exchange, const struct credentials *credentials)
{
    (void) self, (void) exchange, (void) credentials;
    return -ENOTSUP;
}

struct http_exchange *
http_next(struct http *self, uint64_t deadline)
{
    (void) self, (void) deadline;
    return NULL;
}

void
http_abandon(struct http *self, struct http_exchange *exchange)
{
    (void) self, (void) exchange;
}

#endif
