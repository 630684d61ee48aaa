/* claim.c - keeps calls that would get in each other's way apart. */
#include "aio/claim.h"

struct turn *
claim_turn(const struct aio *self, enum claim_kind kind, file_id file)
{
    switch (kind) {
    case CLAIM_FLUSH_TURN:
        return &self->storage->files[file].flush_turn;
    case CLAIM_SYNC_TURN:
        return &self->storage->files[file].sync_turn;
    case CLAIM_CHECKPOINT_TURN:
        return &self->storage->table->checkpoint_turn;
    default:
        return NULL;
    }
}

static AO_t *
word_of(const struct aio *self, enum claim_kind kind, file_id file)
{
    return kind == CLAIM_FILE ? &self->storage->files[file].operation : &claim_turn(self, kind, file)->claim;
}

aio_ref
claim_word_holder(const struct aio *self, AO_t *word, AO_t holds)
{
    for (AO_t claim; (claim = word_load(word)) & holds;) {
        if (!aio_finished(self, claim & AIO_REF_MASK))
            return claim & AIO_REF_MASK;
        word_swap_if(word, claim, 0); /* so that hits take the fast path again */
    }
    return 0;
}

aio_ref
call_holding(const struct aio *self, file_id file, AO_t holds)
{
    return claim_word_holder(self, word_of(self, CLAIM_FILE, file), holds);
}

aio_ref
claim_owner(const struct aio *self, enum claim_kind kind, file_id file)
{
    return claim_word_holder(self, word_of(self, kind, file), ANY_CLAIM);
}

aio_ref
claim_word_take(const struct aio *self, AO_t *word, aio_ref ref, AO_t holds)
{
    for (;;) {
        AO_t claim = word_load(word);
        aio_ref holder = claim & AIO_REF_MASK;

        if (holder && holder != ref && !aio_finished(self, holder))
            return holder;
        if (word_swap_if(word, claim, ref | holds))
            return 0;
    }
}

aio_ref
claim_take(const struct aio *self, enum claim_kind kind, file_id file, aio_ref ref, AO_t holds)
{
    return claim_word_take(self, word_of(self, kind, file), ref, holds);
}

static struct claimed_keys *
keys_of(const struct aio *self, aio_ref ref)
{
    return &self->claimed_keys[aio_owner(self, aio_index(ref))];
}

/* In this order, the keys of the slot's last call are never taken for this one's. */
void
claim_no_keys(const struct aio *self, aio_ref ref)
{
    struct claimed_keys *own = keys_of(self, ref);

    for (unsigned place = 0; place < CLAIM_KEYS; place++)
        word_store(&own->keys[place], 0);
    word_store(&own->ref, ref);
}

static aio_ref
rival_in(const struct aio *self, const struct claimed_keys *other, uint64_t key)
{
    aio_ref ref = word_load(&other->ref);

    for (unsigned place = 0; place < CLAIM_KEYS; place++) {
        AO_t theirs = word_load(&other->keys[place]);

        if ((theirs | KEY_SHARED) == (key | KEY_SHARED) && !(theirs & key & KEY_SHARED) &&
            !aio_finished(self, ref))
            return ref;
    }
    return 0;
}

/*
 * Two workers that want one key each publish it and then look for it, so at least one sees the other. If both
 * do, both calls end, and their callers try again.
 */
aio_ref
claim_key(const struct aio *self, aio_ref ref, unsigned place, uint64_t key)
{
    const struct member *member = self->member;
    struct claimed_keys *own = keys_of(self, ref);
    aio_ref rival = 0;

    word_publish(&own->keys[place], key);
    for (uint32_t slot = 0; !rival && slot < member_slots_end(member); slot++) {
        if (slot == word_load(&member->roster->slots_used))
            slot = member->max_backends;
        if (&self->claimed_keys[slot] != own)
            rival = rival_in(self, &self->claimed_keys[slot], key);
    }
    if (rival)
        word_store(&own->keys[place], 0);
    return rival;
}
