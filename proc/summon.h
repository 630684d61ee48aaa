/*
 * summon.h - starts a pool from inside a program about which nothing is known.
 *
 * It may have threads, and then the child of a fork may do little but exec. Nor should a pool keep a copy of
 * the program's memory. So the launcher is a fresh image of some program that has this library in it, and a
 * constructor takes that over before main(). It knows such a process by its argv[0].
 *
 *   the library is         the program that is run
 *   part of the program    the program itself, so a static one needs nothing installed
 *   in a shared object     `pinpool` beside that, as in a build tree; or in ../bin; or on PATH
 *
 * PINPOOL_PROGRAM overrides both.
 */
#ifndef PROC_SUMMON_H
#define PROC_SUMMON_H

/* As launcher_start(), for a pool that stops when it is idle. -EBUSY if another is there or on its way. */
int summon_launcher(const char *dir, const char *const settings[]);

#endif
