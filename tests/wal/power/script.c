/* script.c - a story's files, its pool, and the record of its steps. */
#include "tests/wal/power/script.h"

#include "base/clock.h"

#include <stdio.h>
#include <sys/mman.h>

static const struct {
    const char *directory, *leaf;
    unsigned flags;
} roles[ROLES] = {
    [PLAIN] = {NULL, "plain", 0},
    [OTHER_PLAIN] = {NULL, "other", 0},
    [NESTED] = {"nest", "plain", 0},
    [MOVED] = {"moved", "plain", 0},
    [CHECKSUMMED] = {NULL, "checksummed", PP_CHECKSUM},
    [SEGMENTED] = {"segments", "plain", PP_SEGMENTED},
    [BOTH] = {NULL, "both", PP_CHECKSUM | PP_SEGMENTED},
};

const char *
role_path(char path[NAME_BYTES], int teller, enum role role)
{
    if (roles[role].directory)
        (void) snprintf(path, NAME_BYTES, "%s-%d/%s", roles[role].directory, teller, roles[role].leaf);
    else
        (void) snprintf(path, NAME_BYTES, "%s-%d", roles[role].leaf, teller);
    return path;
}

unsigned
role_flags(enum role role)
{
    return roles[role].flags;
}

struct step *
script_draft(struct script *script, const char *name)
{
    struct step *step = &script->steps[script->count];

    *step = (struct step){.name = name, .ended = UINT64_MAX};
    for (enum role role = 0; role < ROLES; role++) {
        const struct model_file *file = &script->files[role];

        step->after.prints[role] = file->exists ? print_of(file->contents, file->bytes) : PRINT_MISSING;
        step->after.listings[role] = file->is_logged ? LISTED : UNLISTED;
    }
    return step;
}

void
script_begin(struct script *script)
{
    script->steps[script->count].began = clock_now();
    script->count++;
}

void
script_end(struct script *script, bool is_durable)
{
    script->steps[script->count - 1].is_durable = is_durable;
    script->steps[script->count - 1].ended = clock_now();
}

void
story_acknowledge(struct story *self)
{
    for (struct script *script = self->scripts; script < self->scripts + TELLERS; script++) {
        script_draft(script, "a pause");
        script_begin(script);
        script_end(script, true);
    }
}

struct story *
story_new(uint64_t seed)
{
    struct story *self = shared_alloc(sizeof *self);

    self->seed = test_random(&seed);
    for (int i = 0; i < TELLERS; i++)
        self->scripts[i].random = test_random(&seed);
    story_acknowledge(self);
    return self;
}

void
story_free(struct story *self)
{
    munmap(self, sizeof *self);
}

/* The files are larger than the pool, the log is as small as can be, and large commits overflow the rings. */
pid_t
story_start_pool(const struct story *self, struct io_mode mode)
{
    return pool_start(SETTINGS(mode.method, mode.direct, "page_size=4kB", "segment_size=12kB",
                               "max_backends=8", "max_wal_size=1MB", "io_max_concurrency=8",
                               self->seed & SMALL_POOL ? "shared_buffers=48" : "shared_buffers=96",
                               self->seed & SMALL_RINGS ? "wal_buffer_size=8kB" : "wal_buffer_size=64kB",
                               self->seed & SHORT_DELAY ? "wal_delay=2ms" : "wal_delay=1s",
                               self->seed & FEW_FILES ? "max_files=10" : "max_files=64"));
}

unsigned
story_steps_told(const struct story *self)
{
    return self->scripts[0].count;
}

void
story_expect_failures(struct story *self)
{
    self->expects_failures = true;
}
