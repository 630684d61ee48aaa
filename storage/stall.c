/* stall.c - which workers are stuck, and on what. */
#include "storage/stall.h"

#include <signal.h>
#include <string.h>
#include <xxhash.h>

#define A_PATH ((uint64_t) 1 << 63)

/*
 * How many deputies may be stuck on one disk. Past its share, it gets no more for an operation that is stuck
 * there already. A few more go to other operations, since a disk whose syncs hang may still read and write.
 * The rest are kept for other disks.
 */
enum {
    DISK_SHARE = MAX_DEPUTIES / 2,
    MOST_ON_ONE_DISK = MAX_DEPUTIES * 3 / 4
};

struct task
task_on_file(const struct storage *self, uint32_t op, file_id file)
{
    return (struct task){op, file, self->files[file].identity.device};
}

/* Asking which disk a path leads to could hang. Its first directory stands for that. */
struct task
task_on_path(uint32_t op, const char *path)
{
    size_t length = strnlen(path, PATH_BYTES);
    const char *slash = memchr(path, '/', length);

    return (struct task){op, A_PATH | XXH3_64bits(path, length),
                         A_PATH | XXH3_64bits(path, slash ? (size_t) (slash - path) : 0)};
}

/*
 * The launcher clears `watching` and looks at the beats once more a whole tick later. So either it sees ours
 * then, or we see the flag down, with no barrier here.
 */
void
stall_begin(struct storage *self, struct task task)
{
    const struct member *member = self->member;
    struct shown_task *shown = stall_task_of(self, member->slot);

    word_store(&shown->op, task.op);
    word_store(&shown->subject, task.subject);
    word_store(&shown->place, task.place);
    word_store(&shown->beat, (word_load(&shown->beat) + 1) | 1);
    if (!word_load(&self->table->watching) && word_swap_if(&self->table->watching, false, true) &&
        member_launcher_lives(member))
        kill((pid_t) word_load(&member->slots[member_launcher_slot(member)].pid), SIGUSR1);
}

void
stall_reclaim(struct storage *self, uint32_t slot)
{
    struct shown_task *shown = stall_task_of(self, slot);

    word_store(&shown->beat, (word_load(&shown->beat) | 1) + 1);
}

void
stall_end(struct storage *self)
{
    stall_reclaim(self, self->member->slot);
}

void
stall_turn_to(struct storage *self, file_id file)
{
    const struct shown_task *shown = stall_task_of(self, self->member->slot);

    if ((word_load(&shown->beat) & 1) && word_load(&shown->subject) != file)
        stall_begin(self, task_on_file(self, (uint32_t) word_load(&shown->op), file));
}

struct likeness {
    uint32_t same_task, same_op, same_subject, same_place, same_op_in_place;
    uint32_t deputies_in_place;
};

/* Counts the other workers that are stuck on something like the task. */
static struct likeness
compare(const struct storage *self, struct task task)
{
    const struct member *member = self->member;
    struct likeness found = {0};

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        const struct shown_task *shown = stall_task_of(self, slot);

        if (slot == member->slot || !stall_is_stuck(shown))
            continue;

        bool same_op = word_load(&shown->op) == task.op;
        bool same_subject = word_load(&shown->subject) == task.subject;
        bool same_place = word_load(&shown->place) == task.place;

        found.same_task += same_subject && same_op;
        found.same_op += same_op;
        found.same_subject += same_subject;
        found.same_place += same_place;
        found.same_op_in_place += same_place && same_op;
        found.deputies_in_place += same_place && member_is_deputy_slot(member, slot);
    }
    return found;
}

bool
stall_holds_up(const struct storage *self, struct task task)
{
    if (likely(!stall_any(self)))
        return false;

    struct likeness found = compare(self, task);

    return found.same_task > 0 ||
           found.deputies_in_place >= (found.same_op_in_place ? DISK_SHARE : MOST_ON_ONE_DISK);
}

bool
stall_has_file(const struct storage *self, file_id file)
{
    if (likely(!stall_any(self)))
        return false;

    struct likeness found = compare(self, task_on_file(self, 0, file));

    return found.same_subject > 0 || found.deputies_in_place >= DISK_SHARE;
}

bool
stall_has_op(const struct storage *self, uint32_t op)
{
    return stall_any(self) && compare(self, (struct task){.op = op}).same_op > 0;
}

bool
stall_has_disk_of(const struct storage *self, file_id file)
{
    return stall_any(self) && compare(self, task_on_file(self, 0, file)).same_place > 0;
}
