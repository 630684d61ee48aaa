/* pool.c - the public calls about the pool as a whole. */
#include "api/entry.h"
#include "proc/backend.h"
#include "proc/launcher.h"
#include "proc/stats.h"

#include <string.h>

int
pp_attach(const char *dir, pp_backend **backend)
{
    if (!backend)
        return fail_null(__func__);
    *backend = NULL;
    return backend_attach(dir, backend);
}

int
pp_attach_or_start(const char *dir, const char *const settings[], pp_backend **backend)
{
    if (!backend)
        return fail_null(__func__);
    *backend = NULL;
    return backend_attach_or_start(dir, settings, backend);
}

int
pp_detach(pp_backend *backend)
{
    if (!backend)
        return 0;

    /* When pid 1 exits, the kernel kills the pool before it can write anything out. */
    int status = backend->ends_the_pool && entry_is_open(&backend->pool.bufmgr) ? pp_checkpoint(backend) : 0;

    backend_detach(backend);
    return status;
}

int
pp_run(const char *dir, const char *const settings[], int backends, pp_main_fn *fn, void *arg)
{
    if (!fn)
        return fail_null(__func__);
    if (backends < 1)
        return fail(EINVAL, "pp_run needs at least one backend, not %d", backends);
    return launcher_run_in_child(
        &(struct launch){.dir = dir, .settings = settings, .backends = backends, .fn = fn, .arg = arg});
}

int
pp_set(pp_backend *backend, const char *name, const char *value)
{
    int status = backend && name && value ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    return status < 0 ? status : settings_set_for_backend(&backend->pool.member.own, name, value);
}

int
pp_stat(pp_backend *backend, const char *name, uint64_t *value)
{
    static const char own[] = "own_";
    int status = backend && name && value ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);
    struct stat_info info;

    if (value)
        *value = 0;
    if (status < 0)
        return status;

    bool is_own = strncmp(name, own, strlen(own)) == 0;
    int index = stats_find(is_own ? name + strlen(own) : name);

    if (index < 0 || (is_own && index >= COUNTERS))
        return fail(EINVAL, "no figure is named \"%s\"", name);
    aio_poll(&backend->pool.aio); /* or reads that have ended would count as in flight */
    if (is_own)
        *value = AO_load(&backend->pool.member.counters[index]) - backend->counters_at_start[index];
    else if (stats_get(&backend->pool, (size_t) index, &info))
        *value = info.value;
    return 0;
}

size_t
pp_page_size(const pp_backend *backend)
{
    return backend ? backend->pool.bufmgr.page_bytes : 0;
}

int
pp_checkpoint(pp_backend *backend)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    return status < 0
               ? status
               : call_make(&backend->pool.aio, &(struct request){.op = OP_CHECKPOINT, .file = NO_FILE});
}

const char *
pp_errmsg(void)
{
    return error_message();
}

const char *
pp_version(void)
{
    return PP_VERSION;
}
