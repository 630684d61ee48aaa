/* pinpool_calls.c - pinpool's side of calls.h. */
#include "bench/contestants/pinpool_part.h"

#include "bench/contestants/calls.h"

static void
open_file(void *self)
{
    struct part *part = self;

    require(pp_open(part->backend, part->trial->file, 0, &part->file));
}

static void
close_file(void *self)
{
    require(pp_close(((struct part *) self)->file));
}

static void
read_page(void *self, uint32_t block)
{
    pages_read(((struct part *) self)->file, block);
}

static void
write_bytes(void *self, const void *bytes, size_t length, uint64_t offset)
{
    require((int) pp_pwrite(((struct part *) self)->file, bytes, length, offset));
}

static void
flush_file(void *self)
{
    require(pp_flush(((struct part *) self)->file));
}

static void
sync_file(void *self)
{
    require(pp_sync(((struct part *) self)->file));
}

void
calls_take_part(struct part *part)
{
    calls_work(part->trial, part->index,
               &(struct file_calls){open_file, close_file, read_page, write_bytes, flush_file, sync_file},
               part);
}
