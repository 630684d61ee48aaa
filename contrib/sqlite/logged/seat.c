/* seat.c - see seat.h. The offsets are those of https://sqlite.org/fileformat2.html#the_lock_byte_page. */
#include "contrib/sqlite/logged/seat.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_SEAT = 0x40000002,
    SEATS = 510,
    DOOR = FIRST_SEAT + SEATS,
};

/*
 * Closing any descriptor of the database would drop the locks of this process's plain connections. They have
 * none while we hold a seat, so only then is ours closed. Otherwise it is parked for the next to open.
 */
struct seat {
    int fd;
    bool taken;
    bool parked;
    dev_t device;
    ino_t inode;
    struct seat *next;
};

static pthread_mutex_t seats_lock = PTHREAD_MUTEX_INITIALIZER;
static struct seat *seats;

static void
lock_seats(void)
{
    pthread_mutex_lock(&seats_lock);
}

static void
unlock_seats(void)
{
    pthread_mutex_unlock(&seats_lock);
}

/* A child would keep its parent's seats taken for as long as it lives. It has no other locks yet. */
static void
close_in_child(void)
{
    for (struct seat *seat = seats; seat; seat = seat->next) {
        if (seat->fd >= 0)
            close(seat->fd);
        *seat = (struct seat){.fd = -1, .next = seat->next};
    }
    unlock_seats();
}

static void
watch_forks(void)
{
    pthread_atfork(lock_seats, unlock_seats, close_in_child);
}

/* The unix VFS has just opened the file, and fills descriptors 0 to 2 if it finds them closed. */
static int
find_or_add(const char *path, const struct stat *file, struct seat **found)
{
    for (struct seat *seat = seats; seat; seat = seat->next)
        if (seat->parked && seat->device == file->st_dev && seat->inode == file->st_ino) {
            seat->parked = false;
            *found = seat;
            return 0;
        }

    struct seat *seat = malloc(sizeof *seat);
    int fd = seat ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (fd < 0) {
        int code = errno;

        free(seat);
        return -code;
    }
    *seat = (struct seat){.fd = fd, .device = file->st_dev, .inode = file->st_ino, .next = seats};
    *found = seats = seat;
    return 0;
}

int
seat_open(const char *path, struct seat **seat)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct stat file;

    *seat = NULL;
    if (stat(path, &file) != 0)
        return -errno;
    pthread_once(&once, watch_forks);
    lock_seats();

    int status = find_or_add(path, &file, seat);

    unlock_seats();
    return status;
}

void
seat_close(struct seat *seat)
{
    if (!seat)
        return;

    bool may_close = seat->fd < 0 || seat_take(seat) == 0;
    struct seat **link = &seats;

    lock_seats();
    if (may_close) {
        while (*link != seat)
            link = &(*link)->next;
        *link = seat->next;
        if (seat->fd >= 0)
            close(seat->fd);
        free(seat);
    } else {
        seat->parked = true;
    }
    unlock_seats();
}

int
seat_descriptor(const struct seat *seat)
{
    return seat->fd;
}

static int
set_lock(const struct seat *seat, int command, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};

    return fcntl(seat->fd, command, &lock) == 0 ? 0 : -errno;
}

/* The length of somebody else's lock in that range, or 0 if there is none. */
static off_t
length_of_rival(const struct seat *seat, off_t start, off_t length)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};

    if (fcntl(seat->fd, F_OFD_GETLK, &lock) != 0)
        return SEATS;
    return lock.l_type == F_UNLCK ? 0 : lock.l_len ? lock.l_len : SEATS;
}

int
seat_take(struct seat *seat)
{
    for (unsigned i = 0, first = (unsigned) getpid() + (unsigned) seat->fd; !seat->taken; i++) {
        if (i == SEATS)
            return -EUSERS;

        off_t place = FIRST_SEAT + (first + i) % SEATS;
        int status = set_lock(seat, F_OFD_SETLK, F_WRLCK, place, 1);

        if (status < 0 && (status != -EAGAIN || length_of_rival(seat, place, 1) > 1))
            return status;
        seat->taken = status == 0;
    }
    return 0;
}

void
seat_leave(struct seat *seat)
{
    set_lock(seat, F_OFD_SETLK, F_UNLCK, FIRST_SEAT, SEATS);
    seat->taken = false;
}

bool
seat_is_the_only_one(const struct seat *seat)
{
    return seat->taken && length_of_rival(seat, FIRST_SEAT, SEATS) == 0;
}

int
seat_lock_door(const struct seat *seat)
{
    int status;

    while ((status = set_lock(seat, F_OFD_SETLKW, F_WRLCK, DOOR, 1)) == -EINTR)
        continue;
    return status;
}

void
seat_unlock_door(const struct seat *seat)
{
    set_lock(seat, F_OFD_SETLK, F_UNLCK, DOOR, 1);
}
