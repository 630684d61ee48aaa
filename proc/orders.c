/* orders.c - what the launcher does for each request. A new one is a name in protocol.h, and a row here. */
#include "proc/orders.h"

#include "base/group.h"
#include "proc/reload.h"
#include "proc/stats.h"
#include "proc/stopping.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

struct asker {
    struct peer *peer;
    pid_t pid; /* 0 if it is not in our pid namespace */
    const struct fields *fields;
};

static int
attach(struct launcher *self, const struct asker *asker)
{
    int lease = peers_admit(&self->peers, asker->peer, ROLE_ATTACHED, asker->pid);

    if (lease < 0)
        return lease;
    peer_reply(asker->peer, 0, (int[]){self->peers.segment_fd, lease}, 2);
    close(lease);
    return 0;
}

static int
inspect(struct launcher *self, const struct asker *asker)
{
    int fd = descriptor_reopen(self->peers.segment_fd, O_RDONLY);

    /* Without /proc, it is the asker's own mapping that keeps it from writing. */
    if (fd < 0 && errno == ENOENT)
        fd = fcntl(self->peers.segment_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno("the launcher cannot share the pool");
    peer_reply(asker->peer, 0, &fd, 1);
    close(fd);
    return 0;
}

static int
checkpoint(struct launcher *self, const struct asker *asker)
{
    asker->peer->checkpoint = checkpoint_request(&self->pool.member, self->pool.board);
    return 0;
}

static int
stop(struct launcher *self, const struct asker *asker)
{
    stopping_begin(self, false);
    asker->peer->awaits_stop = true;
    asker->peer->wants_pages_saved = true;
    return 0;
}

static int
stop_at_once(struct launcher *self, const struct asker *asker)
{
    stopping_begin(self, true);
    asker->peer->awaits_stop = true;
    return 0;
}

static uint64_t
figure(const struct launcher *self, const char *name)
{
    struct stat_info info = {0};

    stats_get(&self->pool, (size_t) stats_find(name), &info);
    return info.value;
}

static void
describe_remote(const struct launcher *self, struct fields *fields)
{
    static const char *const figures[] = {"remote_lag_ms", "remote_failures", "remote_bytes_sent",
                                          "remote_bytes_received", "remote_last_error_time"};
    const struct settings *settings = &self->pool.member.settings;

    fields_add(fields, "remote", "%s", settings->remote);
    fields_add(fields, "remote_role", "%s", remote_role_name(remote_role_of(settings)));
    fields_add_number(fields, "remote_requests",
                      figure(self, "remote_reads") + figure(self, "remote_writes") +
                          figure(self, "remote_deletes"));
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        fields_add_number(fields, figures[i], figure(self, figures[i]));
    fields_add(fields, "remote_last_error", "%.500s", self->pool.remote->last_error.message);
}

static int
describe(struct launcher *self, const struct asker *asker)
{
    const struct settings *settings = self->pool.member.in_force;
    struct fields fields = {0};

    fields_add(&fields, "state", "%s", self->stage == STAGE_OPEN ? "running" : "stopping");
    fields_add_number(&fields, "keeps_pages", self->stage == STAGE_KEEPING_PAGES);
    fields_add_number(&fields, "on_demand", self->launch->on_demand);
    fields_add_number(&fields, "uptime_ms", (clock_now() - self->pool.header->started_ns) / NS_PER_MS);
    fields_add_number(&fields, "backends", figure(self, "backends"));
    fields_add_number(&fields, "max_backends", settings->max_backends);
    fields_add_number(&fields, "buffers", settings->shared_buffers);
    fields_add_number(&fields, "page_size", settings->page_size);
    fields_add_number(&fields, "shared_memory_bytes", pool_memory_bytes(&self->pool));
    fields_add_number(&fields, "huge_pages", self->pool.header->huge_pages);
    fields_add(&fields, "io_method", "%s", settings_io_method_name(settings->io_method));
    fields_add_number(&fields, "io_direct", settings->io_direct);
    reload_describe(self, &fields);
    if (remote_role_of(settings) != REMOTE_NONE)
        describe_remote(self, &fields);
    peer_reply_with(asker->peer, &fields);
    return 0;
}

static int
reload(struct launcher *self, const struct asker *asker)
{
    directory_reopen_log(&self->directory, &self->pool.member);
    return reload_begin(self, asker->peer, asker->fields);
}

static const struct order_kind {
    /* Replies, or notes what the peer is to wait for. A failure that it returns becomes the reply. */
    int (*obey)(struct launcher *self, const struct asker *asker);
    bool needs_same_version;
    bool is_for_group; /* its members may give it, besides the owner and root */
    bool needs_open_pool;
} kinds[] = {
    [ORDER_ATTACH] = {attach, .is_for_group = true, .needs_same_version = true, .needs_open_pool = true},
    [ORDER_INSPECT] = {inspect, .is_for_group = true, .needs_same_version = true},
    [ORDER_CHECKPOINT] = {checkpoint, .needs_open_pool = true},
    [ORDER_STOP] = {.obey = stop},
    [ORDER_STOP_IMMEDIATE] = {.obey = stop_at_once},
    [ORDER_DESCRIBE] = {describe, .is_for_group = true},
    [ORDER_RELOAD] = {reload, .needs_open_pool = true},
};

static int
obey(struct launcher *self, struct peer *peer, const struct order_message *message,
     const struct fields *fields)
{
    const struct order_kind *kind =
        message->order < sizeof kinds / sizeof *kinds ? &kinds[message->order] : NULL;
    struct ucred who = {.uid = (uid_t) -1};

    getsockopt(peer->socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){sizeof who});
    if (message->inode && !directory_is(&self->directory, message->device, message->inode))
        return fail(ECONNREFUSED, "this pool is another directory's");
    if (who.uid != geteuid() && who.uid != 0) {
        if (!group_has_peer(self->pool.member.settings.group, peer->socket))
            return fail(EACCES, "the pool belongs to another user");
        if (kind && !kind->is_for_group)
            return fail(EACCES,
                        "only the pool's own user and root may do that; its group may attach, and look");
    }
    if (!kind || (kind->needs_same_version && message->version != PROTOCOL_VERSION))
        return protocol_fail_mismatch(PP_VERSION,
                                      fields->bytes ? fields_text(fields, "release") : FIRST_RELEASE);
    if (kind->needs_open_pool && self->stage != STAGE_OPEN)
        return member_fail_closed(&self->pool.member);
    return kind->obey(self, &(struct asker){peer, who.pid, fields});
}

static void
take_order(struct launcher *self, struct peer *peer)
{
    struct order_message message = {0};
    int fds[MESSAGE_FDS];
    ssize_t length = message_receive(peer->socket, &message, sizeof message, fds, MSG_DONTWAIT);
    ssize_t field_bytes = length - (ssize_t) offsetof(struct order_message, fields);
    struct fields fields;
    int status = 0;

    memcpy(fields.text, message.fields, sizeof fields.text);
    fields_accept(&fields, field_bytes > 0 ? (size_t) field_bytes : 0);
    peer->pidfd = fds[0];
    if (length < 0 && errno == EMFILE) {
        status = fail_os(EMFILE, "the launcher cannot take another backend");
    } else if (length < (ssize_t) offsetof(struct order_message, device) || peer->checkpoint ||
               peer->awaits_stop || peer->awaits_reload) {
        reload_abandon(self, peer);
        peer_close(peer);
    } else {
        status = obey(self, peer, &message, &fields);
    }
    if (status < 0)
        peer_reply(peer, status, NULL, 0);
    /* Only a backend's death is acted on. Anyone else's would stay ready in the poll, and we would spin. */
    if (peer->slot == NO_SLOT)
        descriptor_close(&peer->pidfd);
    descriptor_close(&fds[1]);
}

void
orders_serve(struct launcher *self)
{
    const struct checkpoint_board *board = self->pool.board;

    for (struct peer *peer = self->peers.list; peer < self->peers.list + self->peers.count; peer++) {
        if (peer->has_spoken)
            take_order(self, peer);
        if (peer->checkpoint && peer->checkpoint <= word_load(&board->done))
            peer_reply(peer, checkpoint_outcome(board), NULL, 0);
    }
}
