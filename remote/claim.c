/* claim.c - who may write to a bucket. */
#include "remote/claim.h"

#include "remote/head.h"
#include "wal/catalog.h"
#include "wal/checkpoint_file.h"

#include <string.h>

uint64_t
claim_place(const struct bucket *bucket)
{
    const char *name = bucket->store->address.name;

    return bucket_checksum(0, name, strlen(name));
}

bool
claim_is_familiar(const struct bucket *bucket, const struct stub *stub)
{
    return stub->seal.history && stub->place == claim_place(bucket);
}

static void
set_gaps(struct bucket_head *head, const struct wal_checkpoint *checkpoint)
{
    head->gap_count = checkpoint->gap_count;
    memcpy(head->gaps, checkpoint->gaps, sizeof head->gaps);
}

/*
 * An old copy of the directory knows the owner too. But it has not reached the bucket's mark, or has done so
 * by other commits: after a gap, of its recovery or its backup, that the bucket has not heard of.
 */
static bool
has_all_commits(const struct bucket_head *head, const struct claimant *claimant)
{
    const struct wal_checkpoint *checkpoint = claimant->checkpoint;
    uint64_t count = checkpoint->gap_count;

    while (count > 0 && checkpoint->gaps[count - 1].first > head->mark)
        count--;
    for (uint64_t i = 0; count > 0 && i < head->gap_count; i++)
        if (head->gaps[i].last == checkpoint->gaps[count - 1].last)
            count = 0;
    return count == 0 && claimant->mark >= head->mark;
}

static int
check_continues(const struct bucket *bucket, const struct claimant *claimant, const struct stub *stub)
{
    const struct bucket_head *head = &bucket->head;
    const char *name = bucket->store->address.name;

    if (stub->seal.history != head->seal.history)
        return fail(EEXIST, "%s holds files that did not come from this directory", name);
    if (head->owner != stub->owner && head->owner != stub->next_owner)
        return fail(EEXIST, "another writer has taken %s over", name);
    if (!has_all_commits(head, claimant))
        return fail(EEXIST, "%s has commits that this directory lacks", name);
    return 0;
}

/* A try that was cut off may still arrive. So the history and the owner that it names are used again. */
static struct bucket_head
first_head(struct bucket *bucket, const struct claimant *claimant, struct stub *stub)
{
    uint64_t now = catalog_exists(claimant->dir_fd) ? 0 : clock_since_1970();

    if (!claim_is_familiar(bucket, stub) || stub->owner)
        *stub = (struct stub){{.history = head_random()}, .next_owner = head_random()};
    *bucket->etag = '\0';
    return (struct bucket_head){
        {.history = stub->seal.history}, .first_log = 1, .whole_ns = now, .time_ns = now};
}

static int
try_to_claim(struct bucket *bucket, const struct claimant *claimant, struct stub *stub)
{
    int status = bucket_read_head(bucket);
    struct bucket_head head = status == -ENOENT ? first_head(bucket, claimant, stub) : bucket->head;

    if (status != -ENOENT && (status < 0 || (status = check_continues(bucket, claimant, stub)) < 0))
        return status;
    if (head.owner == stub->next_owner) {
        stub->owner = stub->next_owner;
        stub->next_owner = head_random();
    }
    stub->place = claim_place(bucket);
    head.seal.term++;
    head.owner = stub->next_owner;
    head.page_bytes = claimant->page_bytes;
    set_gaps(&head, claimant->checkpoint);
    /* One that has never had a commit may have been emptied, and must not come back with other files. */
    status =
        claimant->mark ? stub_keep_displaced(claimant->dir_fd, stub) : stub_forget_earlier(claimant->dir_fd);
    return status < 0 || (status = stub_write(claimant->dir_fd, stub)) < 0 ? status
                                                                           : head_replace(bucket, &head);
}

/* It may lose to a late write of its own predecessor's. */
int
claim_bucket(struct bucket *bucket, const struct claimant *claimant, struct stub *stub)
{
    int status;

    while ((status = try_to_claim(bucket, claimant, stub)) == -ESTALE)
        continue;
    return status;
}

/* The old writer goes on giving out marks, and so may one that took over and published nothing. */
static void
skip_marks(const struct bucket_head *head, struct wal_checkpoint *checkpoint)
{
    uint64_t highest = max_u64(head->mark, head->gap_count ? head->gaps[head->gap_count - 1].last : 0);

    *checkpoint = (struct wal_checkpoint){WAL_CHECKPOINT_MAGIC, WAL_VERSION, .gap_count = 0};
    for (uint64_t i = 0; i < head->gap_count && head->gaps[i].last < head->mark; i++)
        checkpoint->gaps[checkpoint->gap_count++] = head->gaps[i];
    checkpoint_note_gap(checkpoint, head->mark + 1, highest + UNKNOWN_EPOCHS);
}

int
claim_by_force(struct bucket *bucket, struct stub *stub, struct wal_checkpoint *checkpoint)
{
    int status;

    do {
        if ((status = bucket_read_head(bucket)) < 0)
            return status;

        struct bucket_head head = bucket->head;

        *stub =
            (struct stub){{.history = head.seal.history}, claim_place(bucket), head_random(), head_random()};
        skip_marks(&head, checkpoint);
        head.seal.term++;
        head.owner = stub->owner;
        set_gaps(&head, checkpoint);
        status = head_replace(bucket, &head);
    } while (status == -ESTALE);
    return status;
}
