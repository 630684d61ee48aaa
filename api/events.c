/* events.c - the public calls for event loops. */
#include "api/entry.h"
#include "bufmgr/async.h"
#include "proc/backend.h"
#include "shmem/bell.h"

/* Calls that are waiting already had no descriptor to set a timer on. */
static int
open_descriptor(pp_backend *backend)
{
    struct event_descriptor *descriptor = &backend->pool.bufmgr.async->descriptor;
    const struct member *member = &backend->pool.member;

    event_descriptor_close(descriptor);
    word_raise(&member->roster->bells_used, member->slot + 1);

    int status = backend_fetch_bell(backend);

    if (status >= 0)
        status = event_descriptor_open(descriptor, status, backend->socket.fd);
    if (status == 0 && word_load(&member->bells[member->slot].state) != BELL_SILENT)
        status = event_descriptor_ring_by(descriptor, 0);
    return status < 0 ? status : entry_check(&backend->pool.bufmgr);
}

int
pp_event_fd(pp_backend *backend, int *fd)
{
    int status = backend && fd ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == 0 && (status = async_join(&backend->pool.bufmgr)) == 0 &&
        !event_descriptor_is_whole(&backend->pool.bufmgr.async->descriptor))
        status = open_descriptor(backend);
    if (fd)
        *fd = status == 0 ? backend->pool.bufmgr.async->descriptor.set : -1;
    return status;
}

/* The second check is for a pool that has closed meanwhile, and whose ring we may just have taken away. */
int
pp_event_clear(pp_backend *backend)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status < 0)
        return status;
    wait_forget_interrupt(&backend->pool.member);
    if (backend->pool.bufmgr.async)
        status = async_clear(&backend->pool.bufmgr);
    return status < 0 ? status : entry_check(&backend->pool.bufmgr);
}

/* No message, as the thread that a signal has interrupted may be about to read its own. */
int
pp_interrupt(pp_backend *backend)
{
    if (!backend)
        return -EINVAL;
    if (!AO_load(backend->pool.bufmgr.unforked))
        return -ECHILD;
    wait_interrupt(&backend->pool.member);
    return 0;
}

int
pp_on_wait(pp_backend *backend, pp_wait_fn *fn, void *arg)
{
    int status = backend ? entry_check(&backend->pool.bufmgr) : fail_null(__func__);

    if (status == 0) {
        backend->pool.member.on_wait = fn;
        backend->pool.member.on_wait_arg = arg;
    }
    return status;
}
