/* vfs.c - the loadable extension: registers the VFS "pinpool", which is "unix" except for main databases. */
#include "contrib/sqlite/database.h"
#include "contrib/sqlite/refusal.h"

#include <pthread.h>

SQLITE_EXTENSION_INIT1

enum {
    OLDEST_SQLITE = 3032000,
    NEWEST_VFS_VERSION = 3,
};

static sqlite3_vfs *unix_vfs;
static sqlite3_vfs pinpool_vfs;

static int
refuse(struct database *database, int status)
{
    database_result(database, status, SQLITE_CANTOPEN);
    database->base.pMethods = &refusal_methods;
    return SQLITE_OK;
}

static int
open_database(struct database *database, const char *path, int flags, int *granted)
{
    struct attachment *attachment = &database->cache.attachment;

    *database = (struct database){
        .cache.attachment = {.path = path, .disk = database->disk, .flags = PP_RDONLY},
        .checkpoint_fd = -1,
    };

    int status = attachment_find_pool(attachment);

    if (status < 0)
        return refuse(database, status);

    int result = unix_vfs->xOpen(unix_vfs, path, database->disk, flags, granted);

    if (result != SQLITE_OK) {
        attachment_close(attachment);
        return result;
    }
    status = attachment_open(attachment);
    if (status < 0) {
        attachment_close(attachment);
        database->disk->pMethods->xClose(database->disk);
        return refuse(database, status);
    }
    database->base.pMethods = &database_methods;
    return SQLITE_OK;
}

static int
vfs_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *granted)
{
    (void) vfs;
    if (!path || !(flags & SQLITE_OPEN_MAIN_DB))
        return unix_vfs->xOpen(unix_vfs, path, file, flags, granted);
    return open_database((struct database *) file, path, flags, granted);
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
    pinpool_vfs.szOsFile += (int) sizeof(struct database);
    pinpool_vfs.zName = "pinpool";
    pinpool_vfs.xOpen = vfs_open;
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
