/* confine.c - namespaces and seccomp filters for a test. */
#include "tests/support/confine.h"

#include "tests/support/harness.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool
skip_for_lack_of(const char *what)
{
    (void) fprintf(stderr, "skipped: %s needs %s: %s\n", tcase_name(), what, strerror(errno));
    return false;
}

static bool
tell_kernel(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool told = fd >= 0 && write(fd, text, strlen(text)) >= 0;

    if (fd >= 0)
        close(fd);
    return told;
}

static bool
become_root_of_new_users(void)
{
    char user[32], group[32];

    (void) snprintf(user, sizeof user, "0 %u 1", geteuid());
    (void) snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && tell_kernel("/proc/self/setgroups", "deny") &&
           tell_kernel("/proc/self/uid_map", user) && tell_kernel("/proc/self/gid_map", group);
}

bool
confine_namespaces(int flags)
{
    if (unshare(flags) != 0 && (!become_root_of_new_users() || unshare(flags) != 0))
        return skip_for_lack_of("a namespace");
    /* The copied mounts may be shared ones, which would pass ours on to the whole machine. */
    if ((flags & CLONE_NEWNS) && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return skip_for_lack_of("private mounts");
    return true;
}

bool
confine_tmpfs(const char *path, const char *options)
{
    if (!confine_namespaces(CLONE_NEWNS))
        return false;
    return mount("tmpfs", path, "tmpfs", 0, options) == 0 || skip_for_lack_of("a tmpfs");
}

static bool
filter_calls(int call, uint32_t for_it, uint32_t for_others)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t) call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, for_it),
        BPF_STMT(BPF_RET | BPF_K, for_others),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        return skip_for_lack_of("seccomp");
    return true;
}

bool
confine_refuse_call(int call, int code)
{
    return filter_calls(call, SECCOMP_RET_ERRNO | (uint32_t) code, SECCOMP_RET_ALLOW);
}

bool
confine_to_call(int call)
{
    return filter_calls(call, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}
