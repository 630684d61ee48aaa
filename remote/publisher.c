/* publisher.c - the publisher's sessions. */
#include "remote/publishing.h"

#include "remote/claim.h"
#include "wal/await.h"
#include "wal/plain_file.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

enum {
    NODE_CACHE_BYTES = 64 << 20,
    INTERVALS_BETWEEN_LOOKS = 5,
    SHORTEST_LOOK_MS = 1000,
    LOOK_PATIENCE_MS = 2000,
    SWEEP_AGAIN_MS = 10 * 60 * 1000,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 5000,
    LONGEST_PAUSE_AFTER_WASTE_MS = 60 * 60 * 1000,
    LONG_SESSION_S = 60,
    TRIES_IN_STOP = 3 /* sessions that fail though the store answers */
};

/* ---- The local side ---- */

static void
let_go_of_files(struct publisher *self)
{
    if (self->has_tail)
        wal_tail_end(&self->tail);
    roll_free(self->roll);
    self->has_tail = false;
    self->roll = NULL;
}

static int
list_files(struct publisher *self)
{
    int status = 0;

    self->epoch = word_load(&self->wal->state->durable);
    self->epoch_ns = clock_since_1970();
    self->has_tail = !word_load(&self->wal->state->closed);
    if (self->has_tail && (status = wal_tail_begin(&self->tail, self->wal, self->dir_fd)) == 0)
        self->epoch = self->tail.reader.epoch - 1;
    if (status == 0)
        status = roll_begin(self->dir_fd,
                            self->has_tail ? self->tail.checkpoint.bindings : (struct wal_records){0},
                            &self->roll);
    return status == -ESHUTDOWN || status == -EBADMSG ? -EIO : status;
}

/* If the log has not started when we are done, nothing has changed meanwhile, and the roll is exact as it is.
 */
int
publisher_make(struct wal *wal, struct remote_state *state, struct publisher **publisher)
{
    struct publisher *self = *publisher = calloc(1, sizeof *self);

    if (!self)
        return fail_os(ENOMEM, "cannot publish");
    *self = (struct publisher){wal, wal->member, state, wal_dir_fd(wal),
                               .manifest = {.forget = translate_forget, .arg = self}};

    bool is_listed = !word_load(&wal->state->started) && list_files(self) == 0;

    if (is_listed)
        translate_keep_files(self);
    if (!is_listed || word_load(&wal->state->started))
        let_go_of_files(self);
    return 0;
}

/* ---- The bucket's side ---- */

static int
meanwhile(void *publisher)
{
    return pump(publisher);
}

static int
reach_store(struct publisher *self)
{
    int status = self->bucket.store ? 0 : remote_open_store(&self->member->settings, &self->bucket.store);

    if (status < 0)
        return status;
    self->bucket.store->meanwhile = meanwhile;
    self->bucket.store->arg = self;
    return store_probe(self->bucket.store, NO_DEADLINE);
}

static int
recall_log(void *publisher, uint64_t number, struct bucket_records records)
{
    (void) number;
    return translate_recall(publisher, records);
}

static int
recall_base(void *publisher, uint64_t id, struct bucket_records records)
{
    struct publisher *self = publisher;
    int status = recall_log(self, id, records);

    self->log_bytes = 0;
    self->base_is_stale = false;
    return status;
}

static int
learn_bucket(struct publisher *self)
{
    const struct bucket_head *head = &self->bucket.head;
    bool afresh = self->distrusts_bucket || !outbox_can_follow(head);
    int status = afresh ? 0 : bucket_visit_base(&self->bucket, head, recall_base, self);

    if (status == 0 && !afresh)
        status = bucket_read_logs(&self->bucket, head, head->first_log, head->last_log, recall_log, self);
    self->owes_moment = afresh;
    self->manifest.mark = head->mark;
    self->manifest.time_ns = head->time_ns;
    return status < 0 ? status : outbox_begin(&self->outbox, &self->bucket, afresh);
}

static int
begin_session(struct publisher *self)
{
    int status;

    if ((status = reach_store(self)) < 0 ||
        (status = stub_read(self->dir_fd, claim_place(&self->bucket), &self->stub)) < 0 ||
        (status = claim_bucket(&self->bucket,
                               &(struct claimant){self->dir_fd, &self->wal->state->checkpoint,
                                                  wal_mark(self->wal), self->wal->page_bytes},
                               self->stub)) < 0 ||
        (status = nodes_make(NODE_CACHE_BYTES, &self->nodes)) < 0 || (status = learn_bucket(self)) < 0)
        return status;
    word_store(&self->state->term, self->bucket.head.seal.term);
    self->head_seen_at = clock_now();
    if (!self->roll && ((status = list_files(self)) < 0 || (status = pump_until_settled(self)) < 0))
        return status;
    translate_keep_files(self);
    if ((status = translate_begin(self)) < 0)
        return status;
    member_log(self->member,
               "publishing to %s in term %" PRIu64 "; %" PRIu64 " of %" PRIu64 " files have to be read",
               self->bucket.store->address.name, self->bucket.head.seal.term, self->awaited_images,
               self->manifest.file_count);
    if ((status = copying_serve_images(self)) < 0 || (status = pump_until_published(self)) < 0)
        return status;
    self->distrusts_bucket = false;
    self->failing_since = 0;
    return 0;
}

static void
end_session(struct publisher *self)
{
    outbox_end(&self->outbox);
    manifest_clear(&self->manifest);
    let_go_of_files(self);
    nodes_free(self->nodes);
    free(self->stub);
    free(self->packer.bytes);
    free(self->packer.sent.list);
    *self = (struct publisher){self->wal,
                               self->member,
                               self->state,
                               self->dir_fd,
                               self->bucket,
                               .distrusts_bucket = self->distrusts_bucket,
                               .failing_since = self->failing_since,
                               .complained_at = self->complained_at,
                               .manifest = self->manifest};
}

/* ---- Serving ---- */

/* A writer with nothing to publish would otherwise not learn that it has been replaced. */
static int
look_for_successor(struct publisher *self)
{
    uint64_t ms = (uint64_t) member_setting(self->member, remote_interval) * INTERVALS_BETWEEN_LOOKS;

    if (clock_now() < self->head_seen_at + max_u64(ms, SHORTEST_LOOK_MS) * NS_PER_MS)
        return 0;

    struct bucket found = {self->bucket.store, .patience_ms = LOOK_PATIENCE_MS};
    int status = bucket_read_head(&found);

    self->head_seen_at = clock_now();
    if (status == -ENOENT || (status == 0 && found.head.owner != self->bucket.head.owner))
        return fail(ESTALE, "another writer has changed %s", self->bucket.store->address.name);
    return self->pump_status;
}

/* A store that refuses to list or delete should not stop the publishing. */
static int
sweep_if_due(struct publisher *self)
{
    int status = clock_now() >= self->sweep_at ? sweep(self) : 0;

    if (status == 0 || self->pump_status < 0 || self->awaited_images > 0)
        return status;
    if (status != -ECANCELED)
        member_log(self->member, "cannot delete old objects: %s", error_message());
    self->sweep_at = clock_after_ms(SWEEP_AGAIN_MS);
    return 0;
}

static int
serve(struct publisher *self)
{
    int status = 0;

    while (status == 0 && !word_load(&self->state->finishing_since)) {
        if ((status = pump_idly(self)) < 0 || (status = copying_serve_images(self)) < 0 ||
            (copying_wants_base(self) && (status = copying_make_base(self)) < 0) ||
            (status = sweep_if_due(self)) < 0)
            break;
        status = look_for_successor(self);
    }
    return status == -ECANCELED ? 0 : status;
}

/* Nobody changes the files any more, and we still hold the directory. */
static int
leave_notes(struct publisher *self)
{
    int status = stub_clear_notes(&self->stub, self->manifest.file_count);

    for (const struct manifest_file *file = self->manifest.files; status == 0 && file; file = file->next) {
        const struct rolled_file *source = published(file)->source;
        struct plain_facts facts = {source->bytes, source->changed_ns};
        struct wal_file described;

        roll_describe(source, translate_path_of(self, file), &described);
        if (!source->is_bound || plain_file_measure(self->dir_fd, &described, &facts) == 0)
            self->stub->notes[self->stub->seal.number++] =
                (struct stub_note){file->id, source->identity, facts.bytes, facts.changed_ns};
    }
    stub_let_time_pass();
    return status < 0 ? status : stub_write(self->dir_fd, self->stub);
}

static int
publish_the_rest(struct publisher *self)
{
    const struct wal_state *state = self->wal->state;
    int status;

    if ((status = pump_until_settled(self)) < 0 || (status = copying_serve_images(self)) < 0 ||
        (status = pump_until_published(self)) < 0)
        return status;
    if ((word_load(&state->closed) || !word_load(&state->started)) && leave_notes(self) < 0)
        member_log(self->member, "%s; the next start will read the files again", error_message());
    return 0;
}

/* A stop gets its try at once. So does a takeover, during a long pause: the next claim then finds it out. */
static int
pause_between_sessions(struct publisher *self, uint64_t ms)
{
    AO_t finishing_since = word_load(&self->state->finishing_since);
    uint64_t until = clock_after_ms(finishing_since ? min_u64(ms, LONGEST_PAUSE_MS) : ms);
    int status = 0;

    while (status == 0 && clock_now() < until && word_load(&self->state->finishing_since) == finishing_since)
        if ((status = pump_idly(self)) == 0 && ms > LONGEST_PAUSE_MS && look_for_successor(self) == -ESTALE)
            break;
    return status;
}

/*
 * Returns 0 once all is published, -EEXIST if another has the bucket, or -ESHUTDOWN.
 *
 * A session that fails as it begins, as on a file that cannot be read, may have sent whole files in vain.
 * Only a session that gets further can delete those. So the pauses after such tries grow far longer.
 */
static int
run_sessions(struct publisher *self)
{
    unsigned failures_in_stop = 0;

    for (uint64_t pause_ms = 0;; pause_ms = 2 * pause_ms + FIRST_PAUSE_MS) {
        uint64_t began = clock_now();
        struct first_error error = {0};
        int status = begin_session(self);
        bool was_waste = status < 0 && self->packer.sent.list;

        if (status == 0 && (status = serve(self)) == 0)
            status = publish_the_rest(self);
        first_error_note(&error, status);
        failures_in_stop += self->is_flowing && word_load(&self->state->finishing_since);
        end_session(self);
        if (first_error_raise(&error) == 0 || status == -EEXIST || status == -ESHUTDOWN)
            return status;
        if (failures_in_stop == TRIES_IN_STOP)
            return -ESHUTDOWN;
        self->distrusts_bucket |= status == -EBADMSG;
        self->complained_at = pause_ms < LONGEST_PAUSE_MS ? 0 : self->complained_at;
        if (status != -ESTALE) /* the next claim tells who has the bucket */
            pump_note_failure(self, status);
        if (!was_waste && clock_now() > began + LONG_SESSION_S * NS_PER_S)
            pause_ms = 0;
        pause_ms = min_u64(pause_ms, was_waste ? LONGEST_PAUSE_AFTER_WASTE_MS : LONGEST_PAUSE_MS);
        if ((status = pause_between_sessions(self, pause_ms)) < 0)
            return status;
    }
}

/* The last checkpoint has left the log for us to read. */
static void
conclude(struct publisher *self, int status)
{
    struct remote_state *state = self->state;
    const struct member *member = self->member;

    if (status == -EEXIST)
        error_format(
            "%s, so this pool has closed. Its commits since the last that it published are only in its "
            "own directory",
            error_message());
    else if (status < 0)
        status = fail(ECOMM,
                      "the files are complete on disk, but the bucket may lack their last commits until the "
                      "next start: %s",
                      error_message());
    if (status < 0) {
        wal_error_store(&state->outcome, status);
        remote_note_error(state, status);
        member_log(member, "%s", error_message());
    }
    if (word_load(&self->wal->state->closed))
        (void) log_files_remove_all(self->dir_fd);
    if (status == -EEXIST)
        word_publish(&member->roster->is_fenced, true);
    word_publish(&state->has_finished, true);
    wake_all(member, wait_key_of(WAIT_PUBLISHED, 0));
    if (member_launcher_lives(member))
        kill((pid_t) word_load(&member->slots[member_launcher_slot(member)].pid), SIGUSR1);
}

void
publisher_run(struct publisher *self)
{
    int status = run_sessions(self);

    if (member_launcher_lives(self->member) && !word_load(&self->member->roster->dismissed))
        conclude(self, status);
    store_close(self->bucket.store);
    free(self);
}
