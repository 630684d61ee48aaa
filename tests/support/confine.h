/*
 * confine.h - puts the caller in the surroundings of a container: namespaces of its own, and refused system
 * calls. Its later children inherit them, and they end with the test's processes.
 *
 * Where the kernel will not have it, each of these says that the test is skipped, and returns false.
 */
#ifndef TESTS_SUPPORT_CONFINE_H
#define TESTS_SUPPORT_CONFINE_H

#include <stdbool.h>

/*
 * Takes CLONE_NEW* flags. A caller without the privilege becomes root of a new user namespace, for which it
 * must have one thread. After CLONE_NEWPID, its next child is pid 1.
 */
bool confine_namespaces(int flags);
/* Covers `path`, in a new mount namespace. `options` are mount's, such as "size=1m". */
bool confine_tmpfs(const char *path, const char *options);

/* That SYS_* call fails with errno `code`. Refusals add up. */
bool confine_refuse_call(int call, int code);
/* Any other call kills the process. */
bool confine_to_call(int call);

#endif
