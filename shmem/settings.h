/* settings.h - the pool's settings: their names, units, ranges and defaults. */
#ifndef SHMEM_SETTINGS_H
#define SHMEM_SETTINGS_H

#include "shmem/atomic.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum io_method {
    IO_METHOD_AUTO,
    IO_METHOD_SYNC,
    IO_METHOD_WORKER,
    IO_METHOD_IO_URING
};
enum huge_pages {
    HUGE_PAGES_OFF,
    HUGE_PAGES_ON,
    HUGE_PAGES_TRY
};
enum memory_type {
    MEMORY_AUTO,
    MEMORY_POSIX,
    MEMORY_MEMFD
};

enum {
    MIN_PAGE_BYTES = 4096,
    MAX_PAGE_BYTES = 65536,
    MAX_COMBINE_BYTES = 1 << 20,
    MAX_COMBINE_PAGES = MAX_COMBINE_BYTES / MIN_PAGE_BYTES,
    MIN_SHARED_BUFFERS = 16,
    MAX_SHARED_BUFFERS = 1 << 30,
    USUAL_GROWTH = 4, /* max_shared_buffers=auto allows so many times the size at the start */
    MAX_BACKENDS = 1024,
    MAX_IO_WORKERS = 32,
    MAX_IO_CONCURRENCY = 1024,
    SETTING_TEXT_BYTES = 256,
};

/* Plain numbers of one type, and then texts: the struct is copied into shared memory, and set through a
 * table. */
struct settings {
    uint32_t page_size;                /* bytes: a power of two, 4kB to 64kB; 8kB */
    uint32_t shared_buffers;           /* pages: 16 to 2^30; 128MB */
    uint32_t max_shared_buffers;       /* pages: shared_buffers to 2^30; 0, which is auto */
    uint32_t max_backends;             /* 1 to 1024; 128 */
    uint32_t max_files;                /* 1 to 65536; 1024 */
    uint32_t io_method;                /* enum io_method; auto */
    uint32_t io_workers;               /* 1 to 32; 3 */
    uint32_t io_direct;                /* boolean; off */
    uint32_t io_combine_limit;         /* pages: 1 to 1MB; 128kB */
    uint32_t effective_io_concurrency; /* 0 to 1000; 32 */
    uint32_t io_max_concurrency;       /* I/O handles for each process: 1 to 1024; 64 */
    uint32_t segment_size;             /* pages: 1 to 2^31; 1GB */
    uint32_t edit_log_size;            /* whole pages: 1 to 256MB; 16 pages */
    uint32_t checkpoint_timeout;       /* ms: 10ms to 1d; 5min */
    uint32_t lock_timeout;             /* ms: 0 (none) to INT32_MAX; 0 */
    uint32_t idle_timeout;             /* ms: 0 (none) to INT32_MAX; 0 */
    uint32_t wal_delay;                /* ms: 1ms to 1min; 200ms */
    uint32_t max_wal_size;             /* pages: 1MB to 2^28; 1GB */
    uint32_t wal_buffer_size;          /* pages: 1 to 64MB; 512kB */
    uint32_t warm_restart;             /* boolean; off */
    uint32_t huge_pages;               /* enum huge_pages; try */
    uint32_t shared_memory_type;       /* enum memory_type; auto */
    uint32_t remote_interval;          /* ms: 10ms to 1h; 1s */
    uint32_t remote_retention;         /* ms: 0 to 45d; 1d */
    uint32_t follow;                   /* boolean; off */
    uint32_t remote_cache_size;        /* pages: 0 to 2^28; 1GB */
    uint32_t group;                    /* a gid; NO_GROUP */
    uint32_t private_pool;             /* "private": boolean; off */
    /* Each is empty unless it is given, and has zeros after its end. */
    char remote[SETTING_TEXT_BYTES], remote_endpoint[SETTING_TEXT_BYTES], remote_region[SETTING_TEXT_BYTES];
};

/* For the settings of the start. The most buffers that the pool can ever have. */
static inline uint32_t
settings_capacity(const struct settings *settings)
{
    return settings->max_shared_buffers ? settings->max_shared_buffers : settings->shared_buffers;
}

/* The number for which to size the I/O handles, which cannot grow later. The usual room for growth adds
 * nothing to it. */
static inline uint32_t
settings_planned_buffers(const struct settings *settings)
{
    uint32_t share = settings_capacity(settings) / USUAL_GROWTH;

    return share > settings->shared_buffers ? share : settings->shared_buffers;
}

/*
 * The defaults, then pinpool.conf in `dir_fd` if it is there (-1: no file), then `overrides`: NULL, or a
 * NULL-ended list of "name=value". `dir` names the directory in messages. -EINVAL for a bad setting.
 */
int settings_load(struct settings *settings, int dir_fd, const char *dir, const char *const overrides[]);

/* All that settings come from, weakest first. */
struct settings_sources {
    bool on_demand; /* the defaults are those of a pool that pp_attach_or_start starts */
    int dir_fd;
    const char *dir;
    const char *const *overrides;
    uint32_t page_size; /* if not 0, it replaces whatever they say */
};

enum {
    MOST_SETTINGS = 64
};

/* Any other origin is a line of pinpool.conf. */
#define ORIGIN_DEFAULT 0
#define ORIGIN_OVERRIDE UINT32_MAX

struct settings_origins {
    uint32_t of[MOST_SETTINGS]; /* by index */
};

/* What the launcher has to say of the values in force. It alone writes this, for `pinpool settings`. */
struct settings_report {
    struct settings_origins origins;
    AO_t pending; /* a bit for each index at which the last reload read a value that is not in force */
    struct settings wanted;
    struct settings_origins wanted_origins;
};

int settings_gather(struct settings *settings, struct settings_origins *origins,
                    const struct settings_sources *sources);

/* Changes io_combine_limit, effective_io_concurrency or lock_timeout. A failure changes nothing. */
int settings_set_for_backend(struct settings *settings, const char *name, const char *value);

/* The name of the setting at `index`, and its value in normal form ("128MB"). NULL past the last. */
const char *settings_show(const struct settings *settings, size_t index, char value[SETTING_TEXT_BYTES]);

/* The same for one of `wanted`, whose sizes count the pages of `in_force`. */
const char *settings_show_wanted(const struct settings *wanted, const struct settings *in_force, size_t index,
                                 char value[SETTING_TEXT_BYTES]);

size_t settings_count(void);
/* The setting's index, or -EINVAL. */
int settings_find(const char *name);
bool settings_can_reload(size_t index);
bool settings_differ(const struct settings *one, const struct settings *other, size_t index);
/* A number is stored whole, so others may be reading `to`. */
void settings_copy(struct settings *to, const struct settings *from, size_t index);

const char *settings_io_method_name(enum io_method method);

#endif
