/*
 * change.h - a setting whose change takes time, can fail, and can be given up. Each is a row in reload.c.
 *
 * The launcher cannot wait, so such a setting has a function that it calls on each turn of its loop, with the
 * value that is wanted now. That does what it can towards the value, and returns:
 *
 *   0                  it is there, and reload.c then shows it as in force
 *   CHANGE_UNDER_WAY   not yet
 *   a negative errno   it cannot be done; whoever asked hears the message
 *
 * There is no separate undoing. After a failure, or when the asker hangs up, the wanted value is again the
 * one in force, and the calls go on until it is there. A later reload can also change the value half way.
 */
#ifndef PROC_CHANGE_H
#define PROC_CHANGE_H

#include <stdint.h>

enum {
    CHANGE_UNDER_WAY = 1,
    CHANGE_NOTE_BYTES = 256
};

struct change_progress {
    uint64_t look_again_at;       /* lower it, unless something will wake the launcher */
    char note[CHANGE_NOTE_BYTES]; /* what holds it up, if anything: for the asker and the log, once */
};

#endif
