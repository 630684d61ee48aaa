/* vfs.c - the loadable extension: registers the VFS "pinpool", which is "unix" except for main databases. */
#include "contrib/sqlite/database.h"
#include "contrib/sqlite/follower.h"
#include "contrib/sqlite/logged/logged.h"
#include "contrib/sqlite/logged/undo.h"
#include "contrib/sqlite/refusal.h"

#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

SQLITE_EXTENSION_INIT1

enum {
    OLDEST_SQLITE = 3032000,
    NEWEST_VFS_VERSION = 3,
};

static sqlite3_vfs *unix_vfs;
static sqlite3_vfs pinpool_vfs;

static int
refuse(sqlite3_file *file, const char *cause)
{
    refusal_open(file, cause);
    return SQLITE_OK;
}

/* Opens the file in the pool and in the unix VFS. SQLITE_DONE if it did; otherwise what xOpen is to return.
 */
static int
open_attached(sqlite3_file *file, struct attachment *attachment, int flags, int *granted)
{
    attachment->may_start = sqlite3_uri_boolean(attachment->path, "start", false) &&
                            ((flags & SQLITE_OPEN_CREATE) || access(attachment->path, F_OK) == 0);
    if (attachment_find_pool(attachment) < 0)
        return refuse(file, attachment->message);
    if (follower_has(attachment))
        return follower_open(file, attachment, flags, granted);

    int result = unix_vfs->xOpen(unix_vfs, attachment->path, attachment->disk, flags, granted);

    if (result == SQLITE_OK && attachment_open(attachment) == 0)
        return SQLITE_DONE;
    attachment_close(attachment);
    if (result != SQLITE_OK)
        return result;
    attachment->disk->pMethods->xClose(attachment->disk);
    return refuse(file, attachment->message);
}

static int
open_database(struct database *database, const char *path, int flags, int *granted)
{
    *database =
        (struct database){.cache.attachment = {.path = path, .disk = database->disk}, .checkpoint_fd = -1};

    int result = open_attached(&database->base, &database->cache.attachment, flags, granted);

    if (result != SQLITE_DONE)
        return result;
    database->base.pMethods = &database_methods;
    return SQLITE_OK;
}

static int
open_logged(struct logged *logged, const char *path, int flags, int *granted)
{
    struct attachment *attachment = &logged->session.tenancy.store.attachment;

    *logged = (struct logged){.session.tenancy.store.attachment = {.path = path, .disk = logged->disk}};
    if (sqlite3_uri_boolean(path, "nolock", false) || sqlite3_uri_boolean(path, "immutable", false))
        return refuse(&logged->base, "logged=1 needs locks, so it cannot go with nolock or immutable");

    int result = open_attached(&logged->base, attachment, flags, granted);

    if (result != SQLITE_DONE)
        return result;
    if (logged_open(logged, unix_vfs) == 0)
        return SQLITE_OK;
    logged->disk->pMethods->xClose(logged->disk);
    return refuse(&logged->base, attachment->message);
}

/* A value that is neither true nor false gives whichever default it is asked with. */
static bool
is_malformed(const char *path, const char *parameter)
{
    return sqlite3_uri_parameter(path, parameter) &&
           sqlite3_uri_boolean(path, parameter, false) != sqlite3_uri_boolean(path, parameter, true);
}

static int
open_main(sqlite3_file *file, const char *path, int flags, int *granted)
{
    if (is_malformed(path, "logged") || is_malformed(path, "start"))
        return refuse(file, "logged and start must each be 1 or 0");
    return sqlite3_uri_boolean(path, "logged", false)
               ? open_logged((struct logged *) file, path, flags, granted)
               : open_database((struct database *) file, path, flags, granted);
}

static int
vfs_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *granted)
{
    (void) vfs;
    if (path && (flags & SQLITE_OPEN_MAIN_DB))
        return open_main(file, path, flags, granted);

    struct logged *owner =
        flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL) ? logged_owner_of(path) : NULL;

    if (!owner)
        return unix_vfs->xOpen(unix_vfs, path, file, flags, granted);
    if (flags & SQLITE_OPEN_WAL) {
        sqlite3_log(SQLITE_CANTOPEN, "pinpool: %s: logged=1 takes the place of journal_mode=WAL", path);
        file->pMethods = NULL;
        return SQLITE_CANTOPEN;
    }
    undo_open(file, &owner->undo);
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int
vfs_access(sqlite3_vfs *vfs, const char *path, int flags, int *answer)
{
    (void) vfs;
    *answer = false;
    return logged_owner_of(path) ? SQLITE_OK : unix_vfs->xAccess(unix_vfs, path, flags, answer);
}

static int
vfs_delete(sqlite3_vfs *vfs, const char *path, int sync_directory)
{
    struct logged *owner = logged_owner_of(path);

    (void) vfs;
    if (!owner)
        return unix_vfs->xDelete(unix_vfs, path, sync_directory);
    owner->journal_was_deleted = true;
    return SQLITE_OK;
}

/* Apart from xOpen, the unix VFS's methods do not look at the VFS that they are called through. */
static void
derive_vfs(void)
{
    unix_vfs = sqlite3_vfs_find("unix");
    if (!unix_vfs)
        return;
    pinpool_vfs = *unix_vfs;
    if (pinpool_vfs.iVersion > NEWEST_VFS_VERSION)
        pinpool_vfs.iVersion = NEWEST_VFS_VERSION;
    pinpool_vfs.szOsFile +=
        (int) MAX(MAX(sizeof(struct database), sizeof(struct logged)), sizeof(struct followed));
    pinpool_vfs.zName = "pinpool";
    pinpool_vfs.xOpen = vfs_open;
    pinpool_vfs.xAccess = vfs_access;
    pinpool_vfs.xDelete = vfs_delete;
}

/* SQLite derives this name from that of the file, pinpool_sqlite.so. */
__attribute__((visibility("default"))) int sqlite3_pinpoolsqlite_init(sqlite3 *connection, char **message,
                                                                      const sqlite3_api_routines *api);

int
sqlite3_pinpoolsqlite_init(sqlite3 *connection, char **message, const sqlite3_api_routines *api)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    (void) connection;
    SQLITE_EXTENSION_INIT2(api)
    pthread_once(&once, derive_vfs);
    if (!unix_vfs || sqlite3_libversion_number() < OLDEST_SQLITE) {
        *message = sqlite3_mprintf("pinpool needs SQLite 3.32 or later, with its unix VFS");
        return SQLITE_ERROR;
    }

    int result = sqlite3_auto_extension((void (*)(void)) refusal_report);

    if (result == SQLITE_OK)
        result = sqlite3_vfs_register(&pinpool_vfs, false);
    return result == SQLITE_OK ? SQLITE_OK_LOAD_PERMANENTLY : result;
}
