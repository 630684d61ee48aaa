/* streams.c - the public calls on read streams. */
#include "api/entry.h"
#include "bufmgr/async.h"
#include "bufmgr/stream.h"

static int
open_from(const char *function, pp_file *file, const struct stream_source *source, unsigned flags,
          pp_stream **stream)
{
    int status = file && stream ? entry_check(file->bufmgr) : fail_null(function);

    if (stream)
        *stream = NULL;
    if (status < 0)
        return status;
    if (!entry_flags_are_valid(flags, PP_SHARED | PP_EXCLUSIVE | PP_BULK | PP_HOLD | PP_ASYNC))
        return fail_flags(function, flags);
    if ((status = entry_check_hold(function, file->bufmgr, flags)) < 0)
        return status;
    if (source->extra_bytes > STREAM_MAX_EXTRA_BYTES)
        return fail(EINVAL, "%s: extra_size may be %d at most", function, STREAM_MAX_EXTRA_BYTES);
    return stream_open(file, source, flags, stream);
}

int
pp_stream_open(pp_file *file, pp_next_fn *next, void *arg, size_t extra_size, unsigned flags,
               pp_stream **stream)
{
    return open_from(__func__, next ? file : NULL,
                     &(struct stream_source){next, arg, .extra_bytes = extra_size}, flags, stream);
}

int
pp_stream_range(pp_file *file, pp_block first, pp_block count, unsigned flags, pp_stream **stream)
{
    return open_from(__func__, file, &(struct stream_source){.first = first, .count = count}, flags, stream);
}

static inline int
check_stream(const char *function, const pp_stream *stream)
{
    int status = stream ? entry_check(stream->bufmgr) : fail_null(function);

    if (unlikely(status == 0 && stream->in_callback))
        return fail(EINVAL, "%s: a stream's callback cannot use that stream", function);
    return status;
}

/* With PP_HOLD or PP_ASYNC. */
static int
next_specially(pp_stream *stream, struct stream_entry *entry, void **extra)
{
    int status = entry_check_hold("pp_stream_next", stream->bufmgr, stream->flags);

    if (status < 0 || !(stream->flags & PP_ASYNC))
        return status < 0 ? status : stream_next(stream, entry, extra);
    status = async_begin(stream->bufmgr, stream->flags);
    return async_end(stream->bufmgr, status < 0 ? status : stream_next(stream, entry, extra));
}

int
pp_stream_next(pp_stream *stream, pp_page *page, void **extra)
{
    struct stream_entry entry = {0};
    void *data = NULL;
    int status = check_stream(__func__, page ? stream : NULL);
    struct handle *handle = NULL;

    if (likely(status == 0 && (status = handle_take_free(&stream->bufmgr->handles, &handle)) == 0))
        status = unlikely(stream->flags & (PP_HOLD | PP_ASYNC)) ? next_specially(stream, &entry, &data)
                                                                : stream_next(stream, &entry, &data);
    if (likely(status == 1)) {
        entry_hand_out(stream->bufmgr, stream->file, entry.block, entry.buffer, stream->flags, handle, page);
    } else {
        if (handle)
            handle_give_back(&stream->bufmgr->handles, handle);
        if (page)
            *page = (pp_page){.block = entry.block};
    }
    if (extra)
        *extra = status == 1 ? data : NULL;
    return status;
}

int
pp_stream_reset(pp_stream *stream)
{
    int status = check_stream(__func__, stream);

    if (status == 0)
        stream_reset(stream);
    return status;
}

int
pp_stream_close(pp_stream *stream)
{
    int status = stream ? check_stream(__func__, stream) : 0;

    if (stream && status == 0)
        stream_close(stream);
    return status;
}
