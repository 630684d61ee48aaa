/*
 * admission.c - the start's look at the object store.
 *
 * A child does it. So libcurl, its threads and the credentials never enter the launcher, whose memory each
 * forked backend inherits.
 */
#include "proc/admission.h"

#include "proc/verdict.h"
#include "remote/claim.h"
#include "remote/state.h"
#include "wal/catalog.h"

#include <stdlib.h>

enum {
    PATIENCE_MS = 10 * 1000,
    FAMILIAR_PATIENCE_MS = 2 * 1000
};

struct applicant {
    const struct settings *settings;
    struct claimant claimant;
};

static int
admit_follower(struct bucket *bucket, const struct applicant *applicant)
{
    if (catalog_exists(applicant->claimant.dir_fd))
        return fail(ENOTEMPTY,
                    "this directory has logged files of its own; a follower needs an empty directory");

    int status = bucket_read_head(bucket);

    return status < 0 ? status : bucket_check_page_size(bucket, applicant->settings->page_size);
}

/* The log may be on a disk that is not mounted. A directory that has given out a mark has had one. */
static int
check_has_catalog(const struct claimant *claimant)
{
    if (claimant->mark == 0 || catalog_exists(claimant->dir_fd))
        return 0;
    return fail(EUCLEAN,
                CATALOG_DIRECTORY " is missing, so no file would count as logged, and all would leave the "
                                  "bucket. Put it back; or make that directory, if that is what you want");
}

/* A read comes first, since some stores answer a write to a mistyped bucket by making it. */
static int
check_store(struct bucket *bucket)
{
    int status = bucket_read_head(bucket);

    return status < 0 && status != -ENOENT ? status : store_probe(bucket->store, bucket_deadline(bucket));
}

static int
admit_writer(struct bucket *bucket, const struct applicant *applicant)
{
    struct stub *stub;
    int status = stub_read(applicant->claimant.dir_fd, claim_place(bucket), &stub);
    bool is_familiar = status == 0 && claim_is_familiar(bucket, stub);

    if (is_familiar) {
        bucket->patience_ms = FAMILIAR_PATIENCE_MS;
        status = check_has_catalog(&applicant->claimant);
    }
    if (status == 0 && (status = check_store(bucket)) == 0)
        status = claim_bucket(bucket, &applicant->claimant, stub);
    free(stub);
    if (status == -EEXIST)
        return fail(
            EEXIST,
            "%s. To go on from what it has, use `pinpool start --take-over` in an empty directory. To "
            "publish this directory, give it another prefix",
            error_message());
    return status == -EIO && is_familiar ? 0 : status;
}

static int
admit(void *arg)
{
    const struct applicant *applicant = arg;
    struct bucket bucket = {.patience_ms = PATIENCE_MS};
    int status = remote_open_store(applicant->settings, &bucket.store);

    if (status == 0)
        status = applicant->settings->follow ? admit_follower(&bucket, applicant)
                                             : admit_writer(&bucket, applicant);
    store_close(bucket.store);
    return status;
}

int
admission_check(int dir_fd, const struct settings *settings, const struct wal_checkpoint *checkpoint)
{
    struct applicant applicant = {settings, {dir_fd, checkpoint, checkpoint->epoch - 1, settings->page_size}};

    if (remote_role_of(settings) == REMOTE_NONE)
        return 0;
    if (!*settings->remote)
        return fail(EINVAL, "follow=on needs remote=s3://bucket/prefix, where the writer publishes");
    return verdict_of_child(admit, &applicant, "the process that checks the object store");
}
