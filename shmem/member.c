/* member.c - the pool's processes and their slots. */
#include "shmem/member.h"

#include "base/error.h"
#include "base/text.h"
#include "shmem/bell.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void
member_layout(struct member *self, struct layout *layout, const struct settings *settings)
{
    *self = (struct member){
        .settings = *settings,
        .max_backends = settings->max_backends,
        .slot_count = settings->max_backends + MAX_OWN_SLOTS,
        .log_fd = -1,
    };
    memset(&self->own, UINT8_MAX, sizeof self->own);
    self->own.page_size = settings->page_size;
    self->in_force = layout_region(layout, 1, sizeof *self->in_force);
    self->roster = layout_region(layout, 1, sizeof *self->roster);
    self->slots = layout_region(layout, self->slot_count, sizeof *self->slots);
    self->waits = layout_region(layout, self->slot_count, sizeof *self->waits);
    self->bells = layout_region(layout, self->max_backends, sizeof *self->bells);
}

void
member_join(struct member *self, uint32_t slot)
{
    self->slot = slot;
    self->alone = member_is_backend(self) ? slot_set_of(slot) : 0;
    self->counters = self->slots[slot].counters;
    self->serial = word_load(&self->slots[slot].serial) << OWNER_BITS | slot;
}

void
member_prepare_slot(struct member *self, uint32_t slot, enum role role, pid_t pid)
{
    struct slot *entry = &self->slots[slot];

    /* A process that was killed in sem_wait() stays counted as a waiter. */
    sem_init(&entry->semaphore, 1, 0);
    lifeline_init(&entry->lifeline);
    word_store(&entry->pid, (AO_t) pid);
    word_add(&entry->serial, 1);
    word_store(&entry->role, role);
    word_raise(&self->roster->slots_end, slot + 1);
    if (slot < self->max_backends) {
        word_raise(&self->roster->slots_used, slot + 1);
        word_add(&self->roster->backends, 1);
    }
}

void
member_free_slot(struct member *self, uint32_t slot)
{
    word_store(&self->waits[slot], 0);
    word_store(&self->slots[slot].role, ROLE_FREE);
    if (slot < self->max_backends)
        word_add(&self->roster->backends, (AO_t) -1);
}

const char *
member_role_name(enum role role)
{
    static const char *const names[] = {
        [ROLE_FREE] = "free",
        [ROLE_LEFT] = "left",
        [ROLE_ATTACHED] = "attached",
        [ROLE_FORKED] = "forked",
        [ROLE_IO_WORKER] = "io worker",
        [ROLE_BACKGROUND_WRITER] = "background writer",
        [ROLE_FILE_WORKER] = "file worker",
        [ROLE_CHECKPOINTER] = "checkpointer",
        [ROLE_WAL_WRITER] = "wal writer",
        [ROLE_PUBLISHER] = "publisher",
        [ROLE_FOLLOWER] = "follower",
        [ROLE_WARMER] = "warmer",
        [ROLE_LAUNCHER] = "launcher",
    };

    return role <= ROLE_LAUNCHER ? names[role] : "unknown";
}

enum role
member_worker_role(const struct member *self, uint32_t slot)
{
    uint32_t writer = member_writer_slot(self);

    if (slot > member_launcher_slot(self))
        return (enum role) word_load(&self->slots[slot].role);
    return slot < writer ? ROLE_IO_WORKER : (enum role)(ROLE_BACKGROUND_WRITER + (slot - writer));
}

bool
member_is_surplus_slot(const struct member *self, uint32_t slot)
{
    uint32_t wanted = (uint32_t) word_load(&self->roster->io_workers);

    if (slot >= member_first_added_slot(self))
        return self->settings.io_workers + (slot - member_first_added_slot(self)) >= wanted;
    return slot < member_writer_slot(self) && slot >= self->max_backends + wanted;
}

uint64_t
member_total(const struct member *self, enum counter counter)
{
    uint64_t total = 0;

    for (uint32_t slot = 0; slot < self->slot_count; slot++)
        total += AO_load(&self->slots[slot].counters[counter]);
    return total;
}

void
member_describe_closing(const struct member *self)
{
    bool stopped =
        member_launcher_lives(self) || word_load(&self->roster->dismissed) == DISMISSED_BY_LAUNCHER;

    if (word_load(&self->roster->is_fenced))
        error_format("the pool has stopped: another writer has taken over its bucket");
    else
        error_format("the pool has stopped%s", stopped ? "" : ": its launcher died");
}

/* Workers outlast the gate, since they write the pool out after it has closed. */
int
member_check_cancel(const struct member *self)
{
    bool cancelled = member_is_backend(self) ? !member_pool_open(self)
                                             : word_load(&self->roster->dismissed) ||
                                                   (!self->is_heir && !member_launcher_lives(self));

    return cancelled ? member_fail_closed(self) : 0;
}

/* Moves on to the file that now has the log's name. If there is none, the old one is better than nothing. */
static void
follow_log(const struct member *self)
{
    int fd = self->log_fd < 0 ? -1 : openat(self->log_dir_fd, LOG_NAME, LOG_OPEN_FLAGS);

    if (fd >= 0) {
        dup3(fd, self->log_fd, O_CLOEXEC);
        close(fd);
    }
}

void
member_log(const struct member *self, const char *format, ...)
{
    char message[ERROR_MESSAGE_BYTES + 256];
    char inert[2 * sizeof message];
    char date[32];
    struct timespec now;
    struct tm calendar;
    va_list arguments;

    va_start(arguments, format);
    (void) vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_escape(inert, sizeof inert, message);
    clock_gettime(CLOCK_REALTIME, &now);
    (void) strftime(date, sizeof date, "%F %T", gmtime_r(&now.tv_sec, &calendar));
    follow_log(self);

    const int fds[] = {self->log_fd, self->log_to_stderr ? STDERR_FILENO : -1};

    /* A pipe that nobody reads loses lines, and does not stop the launcher. */
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (poll(&(struct pollfd){.fd = fds[i], .events = POLLOUT}, 1, 0) > 0)
            dprintf(fds[i], "%s.%03ld UTC [%d] %s\n", date, now.tv_nsec / 1000000, getpid(), inert);
}
