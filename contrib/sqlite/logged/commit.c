/* commit.c - see commit.h. */
#include "contrib/sqlite/logged/commit.h"

#include "contrib/sqlite/logged/journal.h"

#include <errno.h>

/*
 * The file keeps the journal mode that plain connections gave it. And each commit raises the change counter,
 * which SQLite does only once while it keeps its lock: a pool's restart lets others in all the same.
 */
static int
amend_header(struct draft *draft, uint32_t *counter, bool *amended)
{
    uint8_t header[DATABASE_HEADER_BYTES];
    int status = draft_read(draft, header, sizeof header, 0);

    if (status < 0)
        return status;
    *counter = draft->base.counter + 1;
    if (header[AT_READ_VERSION] != VERSION_OF_ROLLBACK || get_be32(header + AT_COUNTER) != *counter)
        *amended = true;
    memcpy(header + AT_WRITE_VERSION, draft->base.versions, sizeof draft->base.versions);
    put_be32(header + AT_COUNTER, *counter);
    put_be32(header + AT_VALID_FOR, *counter);
    return draft_write(draft, header, sizeof header, 0);
}

static int
commit_at_once(const struct draft *draft)
{
    struct store *store = draft->store;
    pp_backend *backend = store->attachment.handles.backend;
    int status = attachment_check(&store->attachment, pp_begin(backend, 0));

    for (uint32_t i = 0; status == 0 && i < draft->count; i++) {
        uint64_t offset = (uint64_t) draft->pages[i] * draft->page_bytes;
        uint64_t left = offset < draft->bytes ? draft->bytes - offset : 0;
        size_t length = left < draft->page_bytes ? left : draft->page_bytes;

        if (length > 0 && (status = draft_read(draft, store->page, length, offset)) == 0)
            status = store_patch(store, length, offset);
    }
    if (status == 0)
        return attachment_check(&store->attachment, pp_commit(backend));
    pp_rollback(backend);
    return status;
}

int
commit_draft(struct draft *draft, bool *amended)
{
    struct store *store = draft->store;
    uint32_t counter;
    int status = amend_header(draft, &counter, amended);

    if (status < 0)
        return status;
    do
        status = commit_at_once(draft);
    while (status == -EDEADLK || status == -ECANCELED || status == -ETIMEDOUT);
    if ((status == -E2BIG || status == -ENOBUFS) && (status = journal_write(draft)) == 0)
        status = journal_apply(store);
    if (status < 0)
        return status;

    /* A cut cannot be part of a transaction, and need not be: SQLite goes by the size in the header. */
    if (draft->bytes < draft->base.bytes)
        (void) store_cut(store, store->database, draft->bytes);
    draft->base.counter = counter;
    draft->base.bytes = draft->bytes;
    draft_discard(draft);
    return 0;
}
