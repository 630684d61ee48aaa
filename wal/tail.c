/* tail.c - reads the log of a running pool. */
#include "wal/tail.h"

#include <inttypes.h>
#include <stdlib.h>

static void
keep_from(const struct wal_tail *self, uint64_t position)
{
    word_publish(&self->wal->own->reads_from, position + 1);
}

/*
 * We ask for everything, and then look where the checkpoint is. A worker that missed our wish is reusing a
 * file from before a checkpoint that was complete by then, so from before ours too.
 */
int
wal_tail_begin(struct wal_tail *self, struct wal *wal, int dir_fd)
{
    const struct wal_checkpoint *head = &self->checkpoint.head;

    /* Until the log is started, the checkpoint file is the last pool's, if there is one at all. */
    *self = (struct wal_tail){wal, {.head = wal->state->checkpoint}, {.fd = -1}};
    keep_from(self, 0);

    int status = word_load(&wal->state->started) ? checkpoint_file_read(dir_fd, &self->checkpoint) : 0;

    if (status < 0)
        return status;
    if (self->checkpoint.memory && !head->needs_replay)
        return member_fail_closed(wal->member);
    self->reader = wal_reader_begin(dir_fd, head);
    keep_from(self, head->position);
    return 0;
}

void
wal_tail_end(struct wal_tail *self)
{
    word_publish(&self->wal->own->reads_from, 0);
    wal_reader_end(&self->reader);
    free(self->checkpoint.memory);
    self->checkpoint = (struct checkpoint_file){.head = self->checkpoint.head};
}

/* A frame that is durable is missing. A file that is being reused can look like any kind of damage. */
static int
explain_loss(const struct wal_tail *self, int status)
{
    if (word_load(&self->wal->state->closed) || !member_launcher_lives(self->wal->member))
        return member_fail_closed(self->wal->member);
    if (self->reader.position < word_load(&self->wal->state->first_position) &&
        (status == 0 || status == -ENOENT || status == -EBADMSG))
        return fail(EOVERFLOW,
                    "the log reached max_wal_size, and the pool reused a part that had not been read yet");
    return status < 0 ? status
                      : fail(EBADMSG, "the frame of epoch %" PRIu64 " is damaged", self->reader.epoch);
}

int
wal_tail_next(struct wal_tail *self, struct wal_frame *frame)
{
    uint64_t durable = wal_tail_durable(self);

    if (self->reader.epoch > durable)
        return 0;
    /* If the writer has gone on meanwhile this is the end of a later frame, which is synced too. */
    self->reader.written_to = word_load(&self->wal->state->ends[durable & 1]);

    int status = wal_reader_next(&self->reader, frame);

    if (status <= 0)
        return explain_loss(self, status);
    keep_from(self, frame->end);
    return 1;
}
