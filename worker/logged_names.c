/* logged_names.c - logs the renames and unlinks that concern logged files. */
#include "worker/logged_names.h"

#include "storage/sync.h"
#include "wal/append.h"
#include "wal/catalog.h"
#include "worker/logging.h"

/* The call's notes hold all of a wal_names but its paths. */
#define NOTES_BYTES offsetof(struct wal_names, paths)

_Static_assert(NOTES_BYTES <= sizeof(((struct call *) NULL)->notes), "the parties must fit in a call");

static bool
is_rename(const struct call *call)
{
    return call->paths[1][0];
}

/* A file with several names is bound, or listed, under one. The others are no concern of the log's. */
static struct wal_party
party_of(const struct bufmgr *self, const char *path, const struct file_facts *facts, file_id file)
{
    char resolved[PATH_BYTES];

    if (!facts)
        return (struct wal_party){0};

    struct wal_party party = {wal_identity_of(&facts->identity), WAL_NO_PART, 0};

    if (file != NO_FILE && logging_is_bound(self, file) &&
        (facts->links == 1 || path_resolve(self->storage->dir_fd, path, false, resolved) < 0 ||
         strcmp(resolved, wal_binding(self->wal, file)->path) == 0))
        return (struct wal_party){party.identity, WAL_BOUND_PART, file};
    if (logging_is_listed(self, path, false))
        party.part = WAL_LOGGED_PART;
    return party;
}

static bool
concerns_the_log(const struct wal_names *names)
{
    return names->subject.part != WAL_NO_PART || names->victim.part != WAL_NO_PART;
}

/*
 * Recovery must be able to finish a rename whose intent it finds. So what was made for it outside the
 * log must not be lost: the old name of a file that is not bound, and the directories that lead to its new
 * one.
 */
static int
secure_rename(struct storage *storage, const struct call *call, const struct wal_names *names)
{
    int status = names->subject.part != WAL_BOUND_PART ? sync_directories(storage, call->paths[0]) : 0;

    if (status < 0 || names->victim.part != WAL_NO_PART || path_is_beside(call->paths[0], call->paths[1]))
        return status;
    return sync_directories(storage, call->paths[1]);
}

/* Returns the record's length, or 0 if there is to be none. */
static int
fill_in_names(const struct bufmgr *self, const struct call *call, struct wal_names *names)
{
    char paths[2][PATH_BYTES];
    int status = 0;

    memcpy(names, call->notes, NOTES_BYTES);
    if (!concerns_the_log(names))
        return 0;
    for (int i = 0; status == 0 && i <= is_rename(call); i++)
        status = path_resolve(self->storage->dir_fd, call->paths[i], false, paths[i]);
    return status < 0 ? status : (int) wal_set_paths(names, paths[0], is_rename(call) ? paths[1] : NULL);
}

int
logged_names_decide(struct bufmgr *self, struct call *call, const struct file_facts *source,
                    const struct file_facts *target)
{
    int status = logging_end_doubt(self, call, call->subject);

    if (status < 0 || (status = logging_end_doubt(self, call, call->victim)) < 0 ||
        (is_rename(call) && !target && (status = logging_forget_free_name(self, call->paths[1])) < 0))
        return status;

    struct wal_names names = {
        .subject = party_of(self, call->paths[0], source, call->subject),
        .victim = party_of(self, call->paths[is_rename(call)], target, call->victim),
        .is_segmented = (call->flags & PP_SEGMENTED) != 0,
    };

    memcpy(call->notes, &names, NOTES_BYTES);
    if ((status = fill_in_names(self, call, &names)) <= 0 || (status = logging_enter(self, call)) < 0)
        return status;
    return is_rename(call) ? secure_rename(self->storage, call, &names) : 0;
}

/*
 * Once the call has decided, the log may hold its intent. Recovery would carry out one that has no outcome,
 * on whichever files had those names by then. So if we cannot name them in an outcome, nothing more may be
 * logged.
 */
static int
recall(const struct bufmgr *self, const struct call *call, struct wal_names *names)
{
    int length = fill_in_names(self, call, names);

    if (length < 0)
        wal_fail(self->wal, length);
    return length;
}

static int
note(struct bufmgr *self, const struct call *call, enum wal_kind kind, enum wal_stage stage,
     const struct wal_names *names, int length)
{
    uint16_t caller = (uint16_t) aio_owner(self->aio, aio_index(call->ref));

    return append_record_and_await(self->wal, (struct wal_record){kind, stage, caller, (uint32_t) length, 0},
                                   names);
}

static enum wal_kind
kind_of(const struct call *call)
{
    return is_rename(call) ? WAL_RENAME : WAL_UNLINK;
}

int
logged_names_intend(struct bufmgr *self, struct call *call)
{
    struct wal_names names;
    int length = recall(self, call, &names);

    return length > 0 ? note(self, call, kind_of(call), WAL_INTENDED, &names, length) : length;
}

/*
 * The outcome says that recovery has nothing left to do, so the names are durable first. If they cannot be
 * made so, the intent must stay the last word: the log takes nothing more, and the next start finishes the
 * job.
 */
static int
note_done(struct bufmgr *self, const struct call *call, enum wal_kind kind, const struct wal_names *names,
          int length)
{
    struct storage *storage = self->storage;
    const char *to = kind == WAL_RENAME ? wal_second_path(names) : names->paths;
    int status = sync_directories(storage, to);

    if (status == 0 && !path_is_beside(names->paths, to) &&
        (status = sync_directories(storage, names->paths)) == -ENOENT)
        status = 0; /* it was moved from outside, directory and all */
    if (status == 0)
        status = catalog_follow(storage->dir_fd, names, kind == WAL_RENAME);
    if (status == 0)
        status = note(self, call, kind, WAL_DONE, names, length);
    else if (status != -ESHUTDOWN)
        wal_fail(self->wal, status);
    if (names->subject.part == WAL_BOUND_PART)
        path_of_segment(wal_binding(self->wal, names->subject.number)->path, to, 0);
    if (names->victim.part == WAL_BOUND_PART)
        word_store(&storage->files[names->victim.number].binding, FILE_UNBOUND);
    return status;
}

int
logged_names_conclude(struct bufmgr *self, struct call *call, int outcome)
{
    struct first_error error = {0};
    struct wal_names names;

    first_error_note(&error, outcome);

    int length = first_error_note(&error, recall(self, call, &names));

    if (length > 0)
        first_error_note(&error, outcome < 0 ? note(self, call, kind_of(call), WAL_FAILED, &names, length)
                                             : note_done(self, call, kind_of(call), &names, length));
    return first_error_raise(&error);
}

int
logged_names_follow_move(struct bufmgr *self, struct call *call, file_id file, const char *path)
{
    const struct storage *storage = self->storage;
    const struct wal_file *binding = logging_is_bound(self, file) ? wal_binding(self->wal, file) : NULL;
    char resolved[PATH_BYTES];
    struct file_facts facts;

    if (!binding || strcmp(binding->path, path) == 0 ||
        (path_facts(storage->dir_fd, binding->path, &facts) == 0 &&
         identity_equal(&facts.identity, &storage->files[file].identity)))
        return 0;

    struct wal_names names = {.subject = {binding->identity, WAL_BOUND_PART, file}};
    int status = path_resolve(storage->dir_fd, path, !binding->segment_bytes, resolved);

    if (status < 0 || (status = logging_enter(self, call)) < 0 ||
        (status = call_claim(self->aio, call, file)) < 0 ||
        (status = logging_end_doubt(self, call, file)) < 0 || !logging_is_bound(self, file))
        return status;
    return note_done(self, call, WAL_RENAME, &names, (int) wal_set_paths(&names, binding->path, resolved));
}
