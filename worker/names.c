/* names.c - the keys that opens, renames and unlinks claim. */
#include "worker/names.h"

#include <string.h>
#include <xxhash.h>

/* Places among a call's keys. The first three kinds have one for each of its paths. */
enum {
    PLACE_NAME = 0,
    PLACE_FAMILY = 2,
    PLACE_IDENTITY = 4,
    PLACE_ENTRY = 6
};

_Static_assert((int) PLACE_ENTRY < (int) CLAIM_KEYS, "each place needs a key");

static uint64_t
key_of(uint64_t hash)
{
    return (hash | 2) & ~(uint64_t) KEY_SHARED;
}

/* Stands for all of NAME.1, NAME.2 and so on. */
static uint64_t
family_key(uint64_t parent, const char *name, size_t length)
{
    return key_of(XXH3_64bits_withSeed(name, length, ~parent));
}

/* Calls on NAME.1 and NAME.2 share their family's key, and a call on the segmented NAME needs it to itself.
 */
int
names_claim(struct bufmgr *self, struct call *call, unsigned which, bool segmented)
{
    const char *path = call->paths[which];
    const char *leaf;
    uint64_t parent;
    int status = path_hash_parent(self->storage->dir_fd, path, &leaf, &parent);

    if (status < 0)
        return path_fail_open(-status, path);

    size_t stem = path_stem_length(leaf);

    status = call_claim_key(self->aio, call, PLACE_NAME + which,
                            key_of(XXH3_64bits_withSeed(leaf, strlen(leaf), parent)));
    if (status == 0 && stem > 0)
        status = call_claim_key(self->aio, call, PLACE_FAMILY + which,
                                family_key(parent, leaf, stem) | KEY_SHARED);
    /* Such a call has only one path, so the other's place is free. */
    if (status == 0 && segmented)
        status =
            call_claim_key(self->aio, call, PLACE_FAMILY + !which, family_key(parent, leaf, strlen(leaf)));
    return status;
}

int
names_claim_identity(struct bufmgr *self, struct call *call, unsigned which,
                     const struct file_identity *identity)
{
    return call_claim_key(self->aio, call, PLACE_IDENTITY + which, key_of(identity_hash(identity)));
}

/* Our name may be a symbolic link to one that another call took away before we had claimed the file. */
int
names_examine(struct bufmgr *self, struct call *call, unsigned which, struct file_facts *facts)
{
    const AO_t *changes = &self->storage->table->name_changes;
    struct file_identity claimed = {0};

    for (;;) {
        AO_t before = word_load(changes);
        int status = path_facts(self->storage->dir_fd, call->paths[which], facts);

        if (status < 0 || identity_equal(&facts->identity, &claimed))
            return status;
        claimed = facts->identity;
        status = names_claim_identity(self, call, which, &claimed);
        if (status < 0 || word_load(changes) == before)
            return status;
    }
}

int
names_claim_entry(struct bufmgr *self, struct call *call, file_id file)
{
    const struct file_entry *entry = &self->storage->files[file];
    AO_t generation = word_load(&entry->generation);
    int status = call_claim_key(self->aio, call, PLACE_ENTRY, key_of(identity_hash(&entry->identity)));

    return status == 0 && (!(generation & 1) || word_load(&entry->generation) != generation) ? -EAGAIN
                                                                                             : status;
}

void
names_note_change(struct bufmgr *self)
{
    word_add(&self->storage->table->name_changes, 1);
}
