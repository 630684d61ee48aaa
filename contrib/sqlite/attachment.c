/* attachment.c - finds the nearest pool, and keeps a connection's handles in it. */
#include "contrib/sqlite/attachment.h"

#include "contrib/sqlite/linger.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

SQLITE_EXTENSION_INIT3

int
attachment_check(struct attachment *self, int status)
{
    if (status < 0)
        (void) snprintf(self->message, sizeof self->message, "%s", pp_errmsg());
    return status;
}

int
attachment_fail(struct attachment *self, int code, const char *what)
{
    (void) snprintf(self->message, sizeof self->message, "%s: %s: %s", self->path, what, strerror(code));
    return -code;
}

static void
let_go(struct handles *handles)
{
    pp_detach(handles->backend);
    *handles = (struct handles){.pool_length = handles->pool_length};
}

/*
 * ---- Spare handles ----
 *
 * Attaching costs several times what SQLite spends on an open, a query and a close. So a connection leaves
 * its handles with another of this process that has the same database open, and the next to open takes them.
 * The last to close lets go of all, so a spare never keeps a file open on its own. For that one, see
 * linger.h.
 */

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct attachment *list;

static void
lock_list(void)
{
    pthread_mutex_lock(&list_lock);
}

static void
unlock_list(void)
{
    pthread_mutex_unlock(&list_lock);
}

/* Or a child could inherit the lock from a thread that it does not have. */
static void
watch_forks(void)
{
    pthread_atfork(lock_list, unlock_list, unlock_list);
}

static void
enter_list(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    lock_list();
}

static void
move_handles(struct handles *to, struct handles *from)
{
    *to = *from;
    *from = (struct handles){0};
}

static bool
take_spare(struct attachment *self)
{
    uint64_t mark;

    enter_list();
    for (struct attachment *other = list; other && !self->handles.backend; other = other->next)
        if (other->spare.backend && strcmp(other->path, self->path) == 0) {
            move_handles(&self->handles, &other->spare);
            self->inode = other->inode;
        }
    unlock_list();
    return (self->handles.backend || linger_take(self->path, &self->handles)) &&
           !attachment_lose(self, pp_mark(self->handles.backend, &mark));
}

/* Another connection to our database, if there is one: the one that has a spare already, if any has. */
static struct attachment *
find_heir(const struct attachment *self)
{
    struct attachment *heir = NULL;

    for (struct attachment *other = list; other; other = other->next) {
        if (other->inode != self->inode || strcmp(other->path, self->path) != 0)
            continue;
        if (!heir || other->spare.backend)
            heir = other;
    }
    return heir;
}

void
attachment_close(struct attachment *self)
{
    struct attachment **link = &list;
    bool is_last = false;

    enter_list();
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link) {
        *link = self->next;

        struct attachment *heir = find_heir(self);

        is_last = !heir;
        if (heir && !heir->spare.backend)
            move_handles(&heir->spare, self->handles.backend ? &self->handles : &self->spare);
    }
    unlock_list();
    if (is_last && self->handles.backend)
        linger_offer(self->path, &self->handles);
    let_go(&self->handles);
    let_go(&self->spare);
}

/* ---- Finding the pool. A directory is named by the length of its part of the path: 0 is the root ---- */

static size_t
parent_of(const struct attachment *self, size_t length)
{
    return (size_t) ((const char *) memrchr(self->path, '/', length) - self->path);
}

static const char *
name_directory(const struct attachment *self, size_t length, char name[PATH_MAX])
{
    (void) snprintf(name, PATH_MAX, "%.*s", length ? (int) length : 1, self->path);
    return name;
}

static int
attach_in(struct attachment *self, size_t length)
{
    char directory[PATH_MAX];

    self->handles.pool_length = length;
    return attachment_check(self, pp_attach(name_directory(self, length, directory), &self->handles.backend));
}

static int
attach_or_start_in(struct attachment *self, size_t length)
{
    char directory[PATH_MAX];

    self->handles.pool_length = length;
    return attachment_check(
        self, pp_attach_or_start(name_directory(self, length, directory), NULL, &self->handles.backend));
}

/* Such as /tmp, where any user could start a pool and so choose what our connections read. */
static bool
is_public(const struct attachment *self, size_t length)
{
    char directory[PATH_MAX];
    struct stat status;

    return stat(name_directory(self, length, directory), &status) != 0 ||
           (status.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH);
}

static int
attach_above(struct attachment *self, size_t length)
{
    int status = -ECONNREFUSED;

    while (status == -ECONNREFUSED && length > 0) {
        length = parent_of(self, length);
        if (!is_public(self, length))
            status = attach_in(self, length);
    }
    return status;
}

int
attachment_find_pool(struct attachment *self)
{
    if (take_spare(self))
        return 0;

    size_t length = parent_of(self, strlen(self->path));
    int status = attach_in(self, length);

    if (status == -ECONNREFUSED)
        status = attach_above(self, length);
    if (self->may_start && (status == -ECONNREFUSED || status == -ESHUTDOWN))
        return attach_or_start_in(self, status == -ESHUTDOWN ? self->handles.pool_length : length);
    if (status == -ECONNREFUSED)
        (void) snprintf(self->message, sizeof self->message, "no pool is running in %.*s, or above it",
                        length ? (int) length : 1, self->path);
    return status;
}

/* ---- Opening ---- */

static int
open_in_pool(struct attachment *self)
{
    struct handles *handles = &self->handles;
    const char *name = self->path + handles->pool_length + 1;
    char ledger_name[PATH_MAX];
    /* Closing any descriptor of the database would drop this process's SQLite locks. */
    int status = pp_open(handles->backend, name, PP_RDONLY | PP_NO_FD, &handles->database);

    (void) snprintf(ledger_name, sizeof ledger_name, "%s-pool", name);
    if (status == 0)
        status = pp_open(handles->backend, ledger_name, PP_CREATE | PP_NO_FD, &handles->ledger);
    return attachment_check(self, status);
}

/*
 * Two pools never have one file open for writing, so the ledger keeps all of a database's connections in one
 * pool. If a pool above got it while the nearer one was not running, we join the others there.
 */
static int
open_where_the_ledger_is(struct attachment *self)
{
    size_t nearest = self->handles.pool_length;
    int status = open_in_pool(self);

    while (status == -EBUSY) {
        char cause[sizeof self->message];

        memcpy(cause, self->message, sizeof cause);
        let_go(&self->handles);
        if (attach_above(self, self->handles.pool_length) < 0) {
            memcpy(self->message, cause, sizeof cause);
            break;
        }
        status = open_in_pool(self);
    }
    if (status < 0)
        self->handles.pool_length = nearest;
    return status;
}

static int
fail_moved(struct attachment *self)
{
    (void) snprintf(self->message, sizeof self->message,
                    "%s: the name no longer belongs to the file that this connection locks", self->path);
    return -ENOENT;
}

/* The name is checked last: if it leads to the unix VFS's file even now, the pool has opened the same. */
static int
open_files(struct attachment *self)
{
    int status = self->handles.database ? 0 : open_where_the_ledger_is(self);
    int moved = false;

    self->disk->pMethods->xFileControl(self->disk, SQLITE_FCNTL_HAS_MOVED, &moved);
    if (status == 0 && moved)
        status = fail_moved(self);
    if (status < 0)
        let_go(&self->handles);
    return status;
}

int
attachment_open(struct attachment *self)
{
    struct stat file;
    int status = 0;

    if (stat(self->path, &file) != 0)
        return fail_moved(self);
    if (self->handles.database && self->inode != file.st_ino) { /* the spare was for a file since replaced */
        let_go(&self->handles);
        status = attach_in(self, self->handles.pool_length);
    }
    self->inode = file.st_ino;
    if (status < 0 || (status = open_files(self)) < 0)
        return status;
    enter_list();
    self->next = list;
    list = self;
    unlock_list();
    return 0;
}

/* ---- Restarts ---- */

bool
attachment_lose(struct attachment *self, ssize_t status)
{
    if (status != -ESHUTDOWN && status != -ECHILD)
        return false;
    let_go(&self->handles);
    return true;
}

bool
attachment_wait(const struct attachment *self)
{
    return self->busy_handler && self->busy_handler(self->busy_arg);
}

/* It goes back to the same directory, or a restart would move every connection to a pool further up. */
int
attachment_renew(struct attachment *self, bool wait)
{
    while (!self->handles.backend) {
        int status = (self->may_start ? attach_or_start_in : attach_in)(self, self->handles.pool_length);

        if (status == 0)
            status = open_files(self);

        bool stopped = status == -ECONNREFUSED || status == -ESHUTDOWN;

        if (status < 0 && !(stopped && wait && attachment_wait(self)))
            return status;
    }
    return 0;
}

int
attachment_rejoin(struct attachment *self)
{
    while (!self->handles.backend) {
        int status = (self->may_start ? attach_or_start_in : attach_in)(self, self->handles.pool_length);

        if (status < 0 && !((status == -ECONNREFUSED || status == -ESHUTDOWN) && attachment_wait(self)))
            return status;
    }
    return 0;
}

/* ---- File controls ---- */

static int
name_vfs_stack(sqlite3_file *disk, char **names)
{
    if (disk->pMethods->xFileControl(disk, SQLITE_FCNTL_VFSNAME, (void *) names) != SQLITE_OK)
        return SQLITE_NOTFOUND;
    *names = sqlite3_mprintf("pinpool/%z", *names);
    return *names ? SQLITE_OK : SQLITE_NOMEM;
}

int
attachment_control(struct attachment *self, int operation, void *arg)
{
    switch (operation) {
    case SQLITE_FCNTL_BUSYHANDLER: /* two pointers: the function, and its argument */
        memcpy((void *) &self->busy_handler, arg, sizeof self->busy_handler);
        self->busy_arg = ((void **) arg)[1];
        return SQLITE_OK;
    case SQLITE_FCNTL_SIZE_HINT: /* the unix VFS would resize the file, and the pool not hear of it */
    case SQLITE_FCNTL_CHUNK_SIZE:
        return SQLITE_OK;
    case SQLITE_FCNTL_MMAP_SIZE:
        *(sqlite3_int64 *) arg = 0;
        return SQLITE_OK;
    case SQLITE_FCNTL_VFSNAME:
        return name_vfs_stack(self->disk, arg);
    default:
        return self->disk->pMethods->xFileControl(self->disk, operation, arg);
    }
}
