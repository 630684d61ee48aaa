/*
 * plugin.c - an nbdkit plugin that serves one file through a running pool, so that fio can check it.
 *
 *     nbdkit -U SOCKET ./plugin.so dir=DIR file=NAME
 *
 * Each connection is a backend. nbdkit gives it one request at a time.
 */
#define NBDKIT_API_VERSION 2
#define THREAD_MODEL NBDKIT_THREAD_MODEL_SERIALIZE_REQUESTS
#include <nbdkit-plugin.h>

#include "pinpool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct connection {
    pp_backend *backend;
    pp_file *file;
};

static const char *dir;
static const char *name;

static int
plugin_config(const char *key, const char *value)
{
    if (strcmp(key, "dir") == 0) {
        dir = value;
    } else if (strcmp(key, "file") == 0) {
        name = value;
    } else {
        nbdkit_error("unknown parameter %s", key);
        return -1;
    }
    return 0;
}

static int
plugin_config_complete(void)
{
    if (dir && name)
        return 0;
    nbdkit_error("dir= and file= are required");
    return -1;
}

static int
expect(ssize_t result, uint32_t wanted)
{
    if (result == (ssize_t) wanted)
        return 0;
    nbdkit_error("%s", result < 0 ? pp_errmsg() : "short transfer");
    nbdkit_set_error(result < 0 ? (int) -result : EIO);
    return -1;
}

static void
plugin_close(void *handle)
{
    struct connection *connection = handle;

    if (connection->backend)
        pp_detach(connection->backend);
    free(connection);
}

static void *
plugin_open(int read_only)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (!connection) {
        nbdkit_error("out of memory");
        return NULL;
    }
    if (expect(pp_attach(dir, &connection->backend), 0) == 0 &&
        expect(pp_open(connection->backend, name, read_only ? PP_RDONLY : 0, &connection->file), 0) == 0)
        return connection;
    plugin_close(connection);
    return NULL;
}

static pp_file *
file_of(void *handle)
{
    return ((struct connection *) handle)->file;
}

static int64_t
plugin_get_size(void *handle)
{
    uint64_t bytes;

    return expect(pp_size(file_of(handle), &bytes), 0) == 0 ? (int64_t) bytes : -1;
}

static int
plugin_pread(void *handle, void *to, uint32_t length, uint64_t offset, uint32_t flags)
{
    (void) flags;
    return expect(pp_pread(file_of(handle), to, length, offset), length);
}

static int
plugin_pwrite(void *handle, const void *from, uint32_t length, uint64_t offset, uint32_t flags)
{
    (void) flags;
    return expect(pp_pwrite(file_of(handle), from, length, offset), length);
}

static int
plugin_flush(void *handle, uint32_t flags)
{
    (void) flags;
    return expect(pp_sync(file_of(handle)), 0);
}

static struct nbdkit_plugin plugin = {
    .name = "pinpool",
    .version = PP_VERSION,
    .config = plugin_config,
    .config_complete = plugin_config_complete,
    .open = plugin_open,
    .close = plugin_close,
    .get_size = plugin_get_size,
    .pread = plugin_pread,
    .pwrite = plugin_pwrite,
    .flush = plugin_flush,
};

struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
