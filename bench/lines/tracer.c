/* tracer.c - the functions that code compiled with -fsanitize=thread calls. */
#include "bench/lines/tracer.h"

#include "shmem/layout.h"

#include <err.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

static struct trace *trace;
static const struct segment *mapping; /* NULL between operations */
static uint64_t user;

void
tracer_begin(struct trace *new_trace, const struct segment *segment)
{
    uint64_t count = divide_up(segment->bytes, CACHE_LINE) + divide_up(segment->annex_bytes, CACHE_LINE);

    trace = new_trace;
    *trace = (struct trace){calloc(count, sizeof *trace->lines), count, 0};
    if (!trace->lines)
        err(1, "cannot trace the segment");
}

void
tracer_count_afresh(void)
{
    trace->operations = 0;
    for (uint64_t index = 0; index < trace->line_count; index++)
        if (trace->lines[index].users)
            trace->lines[index] = (struct line){.users = trace->lines[index].users};
}

void
tracer_enter(unsigned backend, const struct segment *segment)
{
    trace->operations++;
    user = (uint64_t) 1 << backend;
    mapping = segment;
}

void
tracer_leave(void)
{
    mapping = NULL;
}

static void
note(const volatile void *address, size_t bytes, bool writes)
{
    if (!mapping)
        return;

    uint64_t offset = (uintptr_t) address - (uintptr_t) mapping->base;

    if (offset >= mapping->bytes) {
        offset = (uintptr_t) address - (uintptr_t) mapping->annex;
        if (offset >= mapping->annex_bytes)
            return;
        offset += round_up(mapping->bytes, CACHE_LINE);
    }
    for (uint64_t index = offset / CACHE_LINE; index * CACHE_LINE < offset + bytes; index++) {
        struct line *line = &trace->lines[index];

        line->touches += line->last_touch != trace->operations;
        line->last_touch = trace->operations;
        line->users |= user;
        if (writes) {
            line->writes += line->last_write != trace->operations;
            line->last_write = trace->operations;
            line->shared_writes += line->users != user;
            line->users = user;
        }
    }
}

/* NOLINTBEGIN(bugprone-*, cert-*, readability-non-const-parameter): the compiler's and the linker's names */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* clang-format off */
#define PLAIN(bytes) \
    void __tsan_read##bytes(void *at) { note(at, bytes, false); } \
    void __tsan_write##bytes(void *at) { note(at, bytes, true); } \
    void __tsan_unaligned_read##bytes(void *at) { note(at, bytes, false); } \
    void __tsan_unaligned_write##bytes(void *at) { note(at, bytes, true); }

#define UPDATE(bits, name, builtin) \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *at, uint##bits##_t value) \
    { note(at, sizeof *at, true); return builtin(at, value, __ATOMIC_SEQ_CST); }

/* A swap that fails takes the line all the same. The arguments that name a memory order are left unread. */
#define ATOMIC(bits) \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *at) \
    { note(at, sizeof *at, false); return __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    void __tsan_atomic##bits##_store(uint##bits##_t *at, uint##bits##_t value) \
    { note(at, sizeof *at, true); __atomic_store_n(at, value, __ATOMIC_SEQ_CST); } \
    bool __tsan_atomic##bits##_compare_exchange_strong(uint##bits##_t *at, uint##bits##_t *old, uint##bits##_t value) \
    { note(at, sizeof *at, true); return __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); } \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(uint##bits##_t *at, uint##bits##_t old, uint##bits##_t value) \
    { __tsan_atomic##bits##_compare_exchange_strong(at, &old, value); return old; } \
    UPDATE(bits, exchange, __atomic_exchange_n) \
    UPDATE(bits, fetch_add, __atomic_fetch_add) \
    UPDATE(bits, fetch_sub, __atomic_fetch_sub) \
    UPDATE(bits, fetch_and, __atomic_fetch_and) \
    UPDATE(bits, fetch_or, __atomic_fetch_or) \
    UPDATE(bits, fetch_xor, __atomic_fetch_xor)

PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)

void __tsan_read_range(void *at, size_t bytes) { note(at, bytes, false); }
void __tsan_write_range(void *at, size_t bytes) { note(at, bytes, true); }
void __tsan_atomic_thread_fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(void) {}
void __tsan_func_entry(void) {}
void __tsan_func_exit(void) {}
void __tsan_init(void) {}

/* What the C library does for us. */
__typeof__(memcpy) __real_memcpy;
__typeof__(memset) __real_memset;
__typeof__(sem_post) __real_sem_post;

void *__wrap_memcpy(void *to, const void *from, size_t bytes)
{ note(from, bytes, false); note(to, bytes, true); return __real_memcpy(to, from, bytes); }
void *__wrap_memset(void *to, int value, size_t bytes)
{ note(to, bytes, true); return __real_memset(to, value, bytes); }
int __wrap_sem_post(sem_t *semaphore)
{ note(semaphore, sizeof *semaphore, true); return __real_sem_post(semaphore); }
/* clang-format on */
/* NOLINTEND(bugprone-*, cert-*, readability-non-const-parameter) */
