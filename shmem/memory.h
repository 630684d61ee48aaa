/* memory.h - how much more memory this process can take before the OOM killer wakes. */
#ifndef SHMEM_MEMORY_H
#define SHMEM_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

struct memory_room {
    uint64_t bytes; /* more than any machine has, if nothing is known */
    bool by_cgroup; /* and not by the machine */
};

/* The least that the machine, this process's cgroup, or any cgroup above it leaves. `proc` is "/proc". */
struct memory_room memory_room(const char *proc);

#endif
