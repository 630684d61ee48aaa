/* logged.c - SQLite's file methods for a logged database, and what they read from the order of its calls. */
#include "contrib/sqlite/logged/logged.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

SQLITE_EXTENSION_INIT3

enum {
    CACHE_CHECK_BYTES = 16 /* at AT_COUNTER: SQLite reads these alone when a transaction begins */
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static struct logged *files;

static void
lock_files(void)
{
    pthread_mutex_lock(&files_lock);
}

static void
unlock_files(void)
{
    pthread_mutex_unlock(&files_lock);
}

__attribute__((constructor)) static void
keep_lock_across_forks(void)
{
    pthread_atfork(lock_files, unlock_files, unlock_files);
}

struct logged *
logged_owner_of(const char *name)
{
    lock_files();

    struct logged *file = files;

    while (file && name != file->journal_name && name != file->wal_name)
        file = file->next;
    unlock_files();
    return file;
}

static struct attachment *
attachment_of(struct logged *self)
{
    return &self->session.tenancy.store.attachment;
}

static int
report(struct logged *self, int status, int otherwise)
{
    int result = result_of_status(status, otherwise);

    if (status < 0)
        sqlite3_log(result, "pinpool: %s", attachment_of(self)->message);
    return result;
}

/* ---- Reading and writing ---- */

/* SQLite reads the header once without a lock, for the page size, and checks that again later. */
static int
read_unlocked(struct logged *self, void *to, int length, sqlite3_int64 offset)
{
    struct store *store = &self->session.tenancy.store;
    struct snapshot now;

    if (!store->database)
        return self->disk->pMethods->xRead(self->disk, to, length, offset);
    if (store_snapshot(store, &now) == 0 && now.bytes > 0 &&
        store_read(store, store->database, to, (size_t) length, (uint64_t) offset) == 0)
        return SQLITE_OK;
    memset(to, 0, (size_t) length);
    return SQLITE_IOERR_SHORT_READ;
}

static int
logged_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    struct logged *self = (struct logged *) file;
    struct session *session = &self->session;
    bool checks_cache = offset == AT_COUNTER && length == CACHE_CHECK_BYTES;
    uint8_t *bytes = to;

    if (session->level == SQLITE_LOCK_NONE)
        return read_unlocked(self, to, length, offset);
    if (checks_cache) /* with locking_mode=EXCLUSIVE, no unlock ends a transaction that has failed */
        draft_discard(&session->draft);

    uint64_t left = session->draft.bytes > (uint64_t) offset ? session->draft.bytes - (uint64_t) offset : 0;
    size_t found = left < (uint64_t) length ? left : (size_t) length;
    int status = session_read(session, to, found, (uint64_t) offset);

    if (status < 0)
        return report(self, status, SQLITE_IOERR_READ);
    memset(bytes + found, 0, (size_t) length - found);
    if (checks_cache && session->cache_is_wrong) {
        memset(to, UINT8_MAX, CACHE_CHECK_BYTES); /* no header has these, so SQLite empties its cache */
        session->cache_is_wrong = false;
    }
    if (offset == 0 && found > AT_READ_VERSION && bytes[AT_READ_VERSION] == VERSION_OF_WAL)
        bytes[AT_WRITE_VERSION] = bytes[AT_READ_VERSION] = VERSION_OF_ROLLBACK;
    return found < (size_t) length ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int
logged_write(sqlite3_file *file, const void *from, int length, sqlite3_int64 offset)
{
    struct logged *self = (struct logged *) file;

    return report(self, session_write(&self->session, from, (size_t) length, (uint64_t) offset),
                  SQLITE_IOERR_WRITE);
}

static int
logged_truncate(sqlite3_file *file, sqlite3_int64 bytes)
{
    ((struct logged *) file)->session.draft.bytes = (uint64_t) bytes;
    return SQLITE_OK;
}

static int
logged_size(sqlite3_file *file, sqlite3_int64 *bytes)
{
    *bytes = (sqlite3_int64) ((struct logged *) file)->session.draft.bytes;
    return SQLITE_OK;
}

/* ---- Committing ---- */

static int
wait_for_log(struct logged *self)
{
    self->owes_wait = false;
    return report(self, session_await(&self->session), SQLITE_IOERR_FSYNC);
}

/*
 * The first phase of a commit ends here, and so does a rollback. We commit in the second, which a rollback
 * lacks. But with a super-journal SQLite would not hear of a failure there. So then we commit now, and again
 * if another database fails and SQLite puts the old pages back.
 */
static int
on_sync(struct logged *self, const char *super_journal)
{
    self->wants_sync = self->journal_was_deleted = false;
    self->commits_on_sync |= super_journal != NULL;
    return self->commits_on_sync ? report(self, session_commit(&self->session), SQLITE_IOERR_WRITE)
                                 : SQLITE_OK;
}

/* Follows on_sync(), unless synchronous=OFF. */
static int
logged_sync(sqlite3_file *file, int flags)
{
    struct logged *self = (struct logged *) file;

    (void) flags;
    self->wants_sync = !self->commits_on_sync;
    return self->commits_on_sync ? wait_for_log(self) : SQLITE_OK;
}

/*
 * With locking_mode=EXCLUSIVE no unlock follows a commit, and SQLite keeps its journal. An attached database
 * can have that mode without hearing of the pragma.
 */
static bool
will_unlock(struct logged *self)
{
    return self->journal_was_deleted ||
           (!self->may_be_exclusive && self->connection &&
            sqlite3_db_filename(*self->connection, "main") == attachment_of(self)->path);
}

static int
on_commit(struct logged *self)
{
    int status = session_commit(&self->session);

    self->owes_wait = status == 0 && self->wants_sync;
    self->wants_sync = self->commits_on_sync = false;
    return self->owes_wait && !will_unlock(self) ? wait_for_log(self)
                                                 : report(self, status, SQLITE_IOERR_WRITE);
}

/* ---- Locking ---- */

/* The one that is calling us, if the connection has no other in progress. */
static sqlite3_stmt *
only_running_statement(const struct logged *self)
{
    sqlite3_stmt *running = NULL;

    for (sqlite3_stmt *each = NULL; self->connection && (each = sqlite3_next_stmt(*self->connection, each));)
        if (sqlite3_stmt_busy(each)) {
            if (running)
                return NULL;
            running = each;
        }
    return running;
}

static int
logged_lock(sqlite3_file *file, int level)
{
    struct logged *self = (struct logged *) file;
    sqlite3_stmt *statement = level == SQLITE_LOCK_SHARED ? only_running_statement(self) : NULL;
    int status = session_lock(&self->session, level, statement && !sqlite3_stmt_readonly(statement));

    return status == -EAGAIN ? SQLITE_BUSY : report(self, status, SQLITE_IOERR_LOCK);
}

/*
 * After a commit SQLite goes down to SHARED, and then to NONE unless another statement is still reading. Only
 * the first step can fail the commit, so that is where we wait. If the second is going to follow, we take it
 * now.
 */
static int
logged_unlock(sqlite3_file *file, int level)
{
    struct logged *self = (struct logged *) file;

    if (self->owes_wait && only_running_statement(self))
        locks_lower(&self->session.tenancy.locks, SQLITE_LOCK_NONE);
    session_unlock(&self->session, level);
    self->wants_sync = self->commits_on_sync = false;
    return self->owes_wait ? wait_for_log(self) : SQLITE_OK;
}

/* SQLite asks only about a journal that it has found, and it finds none. */
static int
logged_check_reserved(sqlite3_file *file, int *reserved)
{
    *reserved = ((struct logged *) file)->session.level >= SQLITE_LOCK_RESERVED;
    return SQLITE_OK;
}

/* ---- The rest ---- */

/* `words` are the result, the pragma's name, and its value or NULL. */
static bool
is_pragma(char *const words[], const char *name, const char *value)
{
    return words[2] && sqlite3_stricmp(words[1], name) == 0 && sqlite3_stricmp(words[2], value) == 0;
}

static int
on_pragma(struct logged *self, char *words[])
{
    if (is_pragma(words, "locking_mode", "exclusive"))
        self->may_be_exclusive = true;
    if (!self->may_be_exclusive || !is_pragma(words, "journal_mode", "wal"))
        return SQLITE_NOTFOUND;

    /* SQLite itself declines, as we have no shared memory, unless the lock is exclusive. */
    words[0] = sqlite3_mprintf("delete");
    return words[0] ? SQLITE_OK : SQLITE_NOMEM;
}

static int
logged_control(sqlite3_file *file, int operation, void *arg)
{
    struct logged *self = (struct logged *) file;

    switch (operation) {
    case SQLITE_FCNTL_SYNC:
        return on_sync(self, arg);
    case SQLITE_FCNTL_COMMIT_PHASETWO:
        return on_commit(self);
    case SQLITE_FCNTL_PRAGMA:
        return on_pragma(self, arg);
    case SQLITE_FCNTL_PDB:
        self->connection = self->has_had_connection ? NULL : arg;
        self->has_had_connection = true;
        return SQLITE_OK;
    case SQLITE_FCNTL_HAS_MOVED: /* asked for each journal, lest it be left beside another file */
        return SQLITE_NOTFOUND;
    default:
        return attachment_control(attachment_of(self), operation, arg);
    }
}

static int
logged_sector_size(sqlite3_file *file)
{
    (void) file;
    return SMALLEST_PAGE_BYTES;
}

/* With these SQLite only appends to its journal. */
static int
logged_characteristics(sqlite3_file *file)
{
    (void) file;
    return SQLITE_IOCAP_SAFE_APPEND | SQLITE_IOCAP_SEQUENTIAL | SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static void
release(struct logged *self)
{
    attachment_of(self)->busy_handler = NULL;
    if (tenancy_end(&self->session.tenancy) < 0)
        sqlite3_log(SQLITE_WARNING, "pinpool: %s", attachment_of(self)->message);
    draft_free(&self->session.draft);
    spool_free(&self->undo);
    free(self->session.tenancy.store.page);
}

static int
logged_close(sqlite3_file *file)
{
    struct logged *self = (struct logged *) file;
    struct logged **link = &files;

    lock_files();
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    unlock_files();
    release(self);
    return self->disk->pMethods->xClose(self->disk);
}

int
logged_open(struct logged *file, sqlite3_vfs *unix_vfs)
{
    /* Version 1 has no shared memory, so SQLite keeps to a rollback journal. */
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = logged_close,
        .xRead = logged_read,
        .xWrite = logged_write,
        .xTruncate = logged_truncate,
        .xSync = logged_sync,
        .xFileSize = logged_size,
        .xLock = logged_lock,
        .xUnlock = logged_unlock,
        .xCheckReservedLock = logged_check_reserved,
        .xFileControl = logged_control,
        .xSectorSize = logged_sector_size,
        .xDeviceCharacteristics = logged_characteristics,
    };
    struct tenancy *tenancy = &file->session.tenancy;
    struct store *store = &tenancy->store;

    tenancy->locks.attachment = &store->attachment;
    file->session.draft.store = store;
    file->session.draft.spool.vfs = file->undo.vfs = unix_vfs;
    store->page = malloc(2 * (size_t) LARGEST_PAGE_BYTES);
    store->before = store->page ? store->page + LARGEST_PAGE_BYTES : NULL;

    int status = store->page ? tenancy_begin(tenancy, false)
                             : attachment_fail(&store->attachment, ENOMEM, "cannot open it");

    if (status < 0 && status != -EAGAIN) { /* the first lock will try again, with the busy handler */
        char cause[ATTACHMENT_MESSAGE_BYTES];

        memcpy(cause, store->attachment.message, sizeof cause);
        release(file);
        memcpy(store->attachment.message, cause, sizeof cause);
        return status;
    }
    file->base.pMethods = &methods;
    file->may_be_exclusive = sqlite3_compileoption_used("DEFAULT_LOCKING_MODE=1");
    file->journal_name = sqlite3_filename_journal(store->attachment.path);
    file->wal_name = sqlite3_filename_wal(store->attachment.path);
    lock_files();
    file->next = files;
    files = file;
    unlock_files();
    return 0;
}
