/* names.c - the keys that opens, renames and unlinks claim. */
#include "worker/names.h"

#include <string.h>
#include <xxhash.h>

/* Places among a call's keys. The first three kinds have one for each of its paths. */
enum {
    PLACE_NAME = 0,
    PLACE_FAMILY = 2,
    PLACE_IDENTITY = 4,
    PLACE_LINK_FAMILY = 6, /* one will do, as a rename goes no further if its first path is a link */
    PLACE_ENTRY = 7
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

/* Its last part, without the suffix of a segment. */
static size_t
stem_of(const char *path, const char **stem)
{
    const char *slash = memrchr(path, '/', strnlen(path, LONGEST_PATH));

    *stem = slash ? slash + 1 : path;
    return path_stem_length(*stem) ? path_stem_length(*stem) : strlen(*stem);
}

static bool
may_name(const struct call *call, const char *path)
{
    const char *stem;
    const char *other;
    size_t length = stem_of(path, &stem);

    for (unsigned which = 0; which < 2; which++)
        if (stem_of(call->paths[which], &other) == length && memcmp(stem, other, length) == 0)
            return true;
    return false;
}

/*
 * A backend may be killed with a call queued, which has claimed nothing yet. Whoever hears of that death must
 * come after the call, or a late unlink could remove the file that its successor has just made. So a call
 * gives way to an earlier one that may be about to change a name like its own.
 */
static aio_ref
find_earlier_change(const struct aio *aio, const struct call *call, const char *path)
{
    for (uint32_t slot = 0; slot < word_load(&aio->member->roster->slots_used); slot++) {
        uint32_t index = slot * aio->slot_handles;
        AO_t word = word_load(&aio->handles[index].word);
        const struct call *other = call_of(aio, slot);

        if (aio_state_of(word) > AIO_STAGED && aio_operation(aio, index)->queue == QUEUE_NAMES &&
            (AO_int_load(&aio->handles[index].op) != OP_OPEN || (other->flags & PP_CREATE)) &&
            other->ticket < call->ticket && !word_load(&other->phase) && may_name(other, path))
            return aio_ref_of(index, word);
    }
    return 0;
}

/* A name as its keys have it, however the path to it was spelled. */
struct name {
    uint64_t parent;
    const char *leaf;
};

static uint64_t
name_key(const struct name *name)
{
    return key_of(XXH3_64bits_withSeed(name->leaf, strlen(name->leaf), name->parent));
}

/* Once it is the call's turn at that name. */
static int
find_name(struct bufmgr *self, struct call *call, const char *path, struct name *name)
{
    if (!word_load(&call->phase) && (call->blocker = find_earlier_change(self->aio, call, path)))
        return -EAGAIN;

    int status = path_hash_parent(self->storage->dir_fd, path, &name->leaf, &name->parent);

    return status < 0 ? path_fail_open(-status, path) : 0;
}

/* Calls on NAME.1 and NAME.2 share their family's key. A call on the segmented NAME needs it to itself. */
static int
share_family(struct bufmgr *self, struct call *call, unsigned place, const struct name *name)
{
    size_t stem = path_stem_length(name->leaf);

    if (stem == 0)
        return 0;
    return call_claim_key(self->aio, call, place, family_key(name->parent, name->leaf, stem) | KEY_SHARED);
}

int
names_claim(struct bufmgr *self, struct call *call, unsigned which, bool segmented)
{
    struct name name;
    int status = find_name(self, call, call->paths[which], &name);

    if (status == 0)
        status = call_claim_key(self->aio, call, PLACE_NAME + which, name_key(&name));
    if (status == 0)
        status = share_family(self, call, PLACE_FAMILY + which, &name);
    /* Such a call has only one path, so the other's place is free. */
    if (status == 0 && segmented)
        status = call_claim_key(self->aio, call, PLACE_FAMILY + !which,
                                family_key(name.parent, name.leaf, strlen(name.leaf)));
    return status;
}

static uint64_t
identity_key(const struct file_identity *identity)
{
    return key_of(identity_hash(identity));
}

int
names_claim_identity(struct bufmgr *self, struct call *call, unsigned which,
                     const struct file_identity *identity)
{
    return call_claim_key(self->aio, call, PLACE_IDENTITY + which, identity_key(identity));
}

/*
 * The name at the end of a symbolic link may be a segment's, and so needs its family's key. If no file has
 * that name, its own key is to stand for the one that may be made, and is put in *key.
 */
static int
follow_link(struct bufmgr *self, struct call *call, const char *link, bool dangles, uint64_t *key)
{
    char path[PATH_BYTES];
    struct name end;
    int status = path_resolve_new(self->storage->dir_fd, link, path);

    if (status == -ENAMETOOLONG) /* no call can give that name, and the catalog cannot list it */
        return dangles ? path_fail_open(ENOENT, link) : 0;
    if (status < 0 || (status = find_name(self, call, path, &end)) < 0)
        return status;
    if (dangles)
        *key = name_key(&end);
    return share_family(self, call, PLACE_LINK_FAMILY, &end);
}

/*
 * Our name may be a symbolic link to one that another call took away before we had claimed the file, or made
 * before we had claimed the link's end.
 */
int
names_examine(struct bufmgr *self, struct call *call, unsigned which, struct file_facts *facts)
{
    const AO_t *changes = &self->storage->table->name_changes;
    const char *path = call->paths[which];

    for (uint64_t claimed = 0;;) {
        AO_t before = word_load(changes);
        int found = path_facts(self->storage->dir_fd, path, facts);
        uint64_t key = identity_key(&facts->identity);
        int status = found;

        if ((found == 0 || found == -ENOENT) && path_is_link(self->storage->dir_fd, path))
            status = follow_link(self, call, path, found == -ENOENT, &key);
        if (status < 0)
            return status;
        if (key == claimed)
            return found;
        claimed = key;
        status = call_claim_key(self->aio, call, PLACE_IDENTITY + which, key);
        if (status < 0 || (found == 0 && word_load(changes) == before))
            return status;
    }
}

int
names_claim_entry(struct bufmgr *self, struct call *call, file_id file)
{
    const struct file_entry *entry = &self->storage->files[file];
    AO_t generation = word_load(&entry->generation);
    int status = call_claim_key(self->aio, call, PLACE_ENTRY, identity_key(&entry->identity));

    return status == 0 && (!(generation & 1) || word_load(&entry->generation) != generation) ? -EAGAIN
                                                                                             : status;
}

void
names_note_change(struct bufmgr *self)
{
    word_add(&self->storage->table->name_changes, 1);
}
