/* entry.h - what every call checks first, and what is inside a pp_page. */
#ifndef API_ENTRY_H
#define API_ENTRY_H

#include "bufmgr/page.h"

#define fail_null(function) fail(EINVAL, "%s: an argument is NULL, or a page that is not held", (function))

/* May this backend use the pool? Two loads, and no system call. */
static inline bool
entry_is_open(const struct bufmgr *bufmgr)
{
    return likely(AO_load(bufmgr->unforked)) && likely(lifeline_held(bufmgr->gate));
}

static inline int
entry_check(const struct bufmgr *bufmgr)
{
    if (likely(entry_is_open(bufmgr)))
        return 0;
    if (!AO_load(bufmgr->unforked))
        return fail(ECHILD,
                    "this handle was made before a fork and is the parent's: detach it, and attach again");
    return member_fail_closed(bufmgr->member);
}

static inline int
entry_check_writable(const struct pp_file *file)
{
    int status = entry_check(file->bufmgr);

    return status == 0 && (file->flags & PP_RDONLY)
               ? fail(EROFS, "%s is open read-only%s", open_file_name(file),
                      file->bufmgr->follow ? ", as this pool is a follower" : "")
               : status;
}

#define fail_flags(function, flags)                                                                          \
    fail(EINVAL, "%s: the flags %#x are unknown, or do not go together", (function), (flags))

/* Does `flags` hold only those `allowed`, and at most one lock mode? */
static inline bool
entry_flags_are_valid(unsigned flags, unsigned allowed)
{
    unsigned modes = flags & LOCK_MODES;

    return !(flags & ~allowed) && !(modes & (modes - 1));
}

/* PP_HOLD needs a lock to keep, and a transaction to keep it. */
static inline int
entry_check_hold(const char *function, const struct bufmgr *bufmgr, unsigned flags)
{
    if (likely(!(flags & PP_HOLD)))
        return 0;
    if (!(flags & (LOCK_MODES | PP_ZERO)))
        return fail(EINVAL, "%s: PP_HOLD needs a lock to keep", function);
    return bufmgr->transaction.open ? 0 : fail(EINVAL, "%s: PP_HOLD needs a transaction", function);
}

static inline int
entry_check_no_transaction(const char *function, const struct bufmgr *bufmgr)
{
    return bufmgr->transaction.open ? fail(EBUSY, "%s cannot be part of a transaction", function) : 0;
}

/* The words of pp_page.opaque: see bufmgr/handles.h. */
enum {
    PAGE_BUFMGR,
    PAGE_HANDLE,
    PAGE_SERIAL
};

static ALWAYS_INLINE void
entry_hand_out(const struct bufmgr *bufmgr, struct pp_file *file, pp_block block, buffer_id buffer,
               unsigned flags, struct handle *handle, pp_page *page)
{
    file->pages_out++;
    handle->file = file;
    handle->buffer = buffer;
    handle->mode = content_mode(flags);
    handle->depth = 1;
    *page = (pp_page){
        bufmgr_page(bufmgr, buffer), block, {(uintptr_t) bufmgr, (uintptr_t) handle, handle->serial}};
}

#endif
