/* backend.c - attaching to a pool, and detaching. */
#include "proc/backend.h"

#include "proc/control.h"
#include "proc/lease.h"
#include "proc/reclaim.h"
#include "proc/summon.h"
#include "shmem/bell.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SEGMENT_FD,
    LEASE_FD
};

enum {
    STOP_PATIENCE_S = 120,
    STOP_PAUSE_MS = 5
};

static int
join(struct pp_backend *self, const struct conversation *conversation, const struct pool *inherited)
{
    struct pool *pool = &self->pool;
    struct segment segment = inherited ? inherited->segment : (struct segment){0};
    int status = inherited ? 0 : segment_map(&segment, conversation->fds[SEGMENT_FD], true);

    self->owns_mapping = !inherited;
    if (status == 0 && pool_bind(pool, &segment) < 0)
        return protocol_fail_mismatch(conversation->release, PP_VERSION);
    if (status < 0 || (!inherited && (status = pool_map_annex(pool, conversation->fds[SEGMENT_FD])) < 0))
        return status;
    pool->member.connection = &self->socket;
    pool->storage.dir_fd = conversation->dir_fd;
    pool->aio.rings = inherited ? inherited->aio.rings : NULL;
    if ((status = pool_join(pool, conversation->slot)) < 0 ||
        (status = lease_take(conversation->fds[LEASE_FD], &self->lease)) < 0)
        return status;
    for (int counter = 0; counter < COUNTERS; counter++)
        self->counters_at_start[counter] = AO_load(&pool->member.counters[counter]);
    return 0;
}

static void
free_backend(struct pp_backend *self)
{
    pool_leave(&self->pool);
    if (self->owns_mapping)
        segment_unmap(&self->pool.segment);
    if (self->lease)
        munmap(self->lease, 1);
    descriptor_discard(&self->socket);
    free(self);
}

/* Our last store to the pool. The launcher looks at it when the socket ends, or else at its next round. */
static void
give_up_slot(struct pp_backend *self)
{
    word_store(&self->pool.member.slots[self->pool.member.slot].role, ROLE_LEFT);
    if (descriptor_recall(&self->socket) >= 0)
        shutdown(self->socket.fd, SHUT_RDWR);
}

int
backend_start(struct conversation *conversation, const struct pool *inherited, struct pp_backend **backend)
{
    struct pp_backend *self = calloc(1, sizeof *self);

    if (!self) {
        protocol_hang_up(conversation);
        return fail_os(ENOMEM, "cannot join the pool");
    }
    self->socket = descriptor_keep(conversation->socket);
    conversation->socket = -1;

    int status = join(self, conversation, inherited);

    protocol_hang_up(conversation);
    if (status < 0) {
        if (self->pool.member.counters)
            give_up_slot(self);
        free_backend(self);
        return status;
    }
    *backend = self;
    return 0;
}

int
backend_attach(const char *dir, struct pp_backend **backend)
{
    struct conversation conversation;
    int status = protocol_order(&conversation, dir, ORDER_ATTACH);

    if (status == 0)
        return backend_start(&conversation, NULL, backend);
    protocol_hang_up(&conversation);
    return status;
}

/* Such a pool will not stop by itself. */
static bool
keeps_pages(const char *dir)
{
    struct description pool;

    return control_describe(dir, &pool) == 0 && fields_number(&pool.fields, "keeps_pages");
}

/* The directory's lock decides among those who race to start a pool. The losers attach to the winner's. */
int
backend_attach_or_start(const char *dir, const char *const settings[], struct pp_backend **backend)
{
    uint64_t deadline = clock_now() + STOP_PATIENCE_S * NS_PER_S;
    int status;

    while ((status = backend_attach(dir, backend)) == -ECONNREFUSED || status == -ESHUTDOWN) {
        if (status == -ECONNREFUSED && (status = summon_launcher(dir, settings)) < 0 && status != -EBUSY)
            return status;
        if (status == -ESHUTDOWN && keeps_pages(dir))
            return fail(ESHUTDOWN, "the pool is closed, and cannot write its pages out; see " LOG_NAME);
        if (status < 0 && clock_now() > deadline)
            return status;
        if (status < 0)
            clock_sleep(STOP_PAUSE_MS * NS_PER_MS);
    }
    if (status == 0)
        (*backend)->ends_the_pool = getpid() == 1;
    return status;
}

int
backend_fetch_bell(struct pp_backend *self)
{
    struct bell_message request = {BELL_WANTED};
    struct reply_message reply;
    int fds[MESSAGE_FDS];
    int socket = descriptor_recall(&self->socket);

    if (socket < 0)
        return fail(EBADF, "the program has closed the library's connection to the launcher; attach again");

    ssize_t length = TEMP_FAILURE_RETRY(send(socket, &request, sizeof request, MSG_NOSIGNAL));

    if (length > 0)
        length = message_receive(socket, &reply, sizeof reply, fds, 0);
    if (length == 0 || (length < 0 && !member_pool_open(&self->pool.member)))
        return member_fail_closed(&self->pool.member);
    if (length < 0)
        return fail_errno("cannot make a descriptor for events");
    return reply.status < 0 ? fail(-reply.status, "%s", reply.message) : fds[0];
}

void
backend_detach(struct pp_backend *self)
{
    struct pool *pool = &self->pool;

    if (word_load(pool->bufmgr.unforked)) {
        pool_reclaim_self(pool);
        give_up_slot(self);
    } else {
        self->lease = NULL; /* not in this process: something else may be at that address */
    }
    if (self->detached)
        *self->detached = true;
    free_backend(self);
}
