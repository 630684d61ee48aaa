/* emulate.c - runs a test program under qemu-user, as the reaper of its orphans. Built for this machine. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int
main(int count, char **arguments)
{
    static char qemu[] = "qemu-aarch64";

    (void) count;
    arguments[0] = qemu;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
        execvp(qemu, arguments);
    perror(qemu);
    return 1;
}
