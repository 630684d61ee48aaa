/*
 * seat.h - the file locks that give plain connections SQLITE_BUSY while a logged one is open.
 *
 * To read, SQLite takes a shared lock on a range of 510 bytes. A seat is an exclusive lock on one of them. So
 * seats keep out every plain connection, any plain connection that holds a lock keeps out every seat, and
 * seats do not meet each other. They are OFD locks, which conflict with those of our own process too.
 */
#ifndef CONTRIB_SQLITE_LOGGED_SEAT_H
#define CONTRIB_SQLITE_LOGGED_SEAT_H

#include <stdbool.h>

struct seat;

/* These return 0 or a negative errno. */
int seat_open(const char *path, struct seat **seat);
void seat_close(struct seat *seat);
/* Open for writing. -1 in a forked child, which must open a seat of its own. */
int seat_descriptor(const struct seat *seat);

/* -EAGAIN if a plain connection has a lock, -EUSERS if no seat is free. Taking it again does nothing. */
int seat_take(struct seat *seat);
void seat_leave(struct seat *seat);
bool seat_is_the_only_one(const struct seat *seat);

/* Connections come and go one at a time, through the door. This waits for it. */
int seat_lock_door(const struct seat *seat);
void seat_unlock_door(const struct seat *seat);

#endif
