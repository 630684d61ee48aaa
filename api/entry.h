/* entry.h - what every call checks first, and what is inside a pp_page. */
#ifndef API_ENTRY_H
#define API_ENTRY_H

#include "bufmgr/open_file.h"

#define fail_null(function) fail(EINVAL, "%s: an argument is NULL, or a page that is not held", (function))

/* May this backend use the pool? Two loads, and no system call. */
static inline bool
entry_is_open(const struct bufmgr *bufmgr)
{
    return AO_load(bufmgr->unforked) && lifeline_held(bufmgr->gate);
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
               ? fail(EROFS, "%s is open read-only", open_file_name(file))
               : status;
}

#define fail_flags(function, flags)                                                                          \
    fail(EINVAL, "%s: the flags %#x are unknown, or do not go together", (function), (flags))

/* Does `flags` hold only those `allowed`, and at most one lock mode? */
static inline bool
entry_flags_are_valid(unsigned flags, unsigned allowed)
{
    unsigned modes = flags & (PP_SHARED | PP_EXCLUSIVE | PP_CLEANUP);

    return !(flags & ~allowed) && !(modes & (modes - 1));
}

/* The words of pp_page.opaque. The last has the buffer below, and the lock taken through this pin above. */
enum {
    PAGE_BUFMGR,
    PAGE_FILE,
    PAGE_HOLD
};

#define HOLD_EXCLUSIVE ((uint64_t) 1 << 32)
#define HOLD_ONE_SHARE ((uint64_t) 1 << 33) /* a count, as they nest */

static inline uint64_t
entry_hold_for(unsigned flags)
{
    return flags & PP_SHARED ? HOLD_ONE_SHARE : flags & (PP_EXCLUSIVE | PP_CLEANUP) ? HOLD_EXCLUSIVE : 0;
}

static inline void
entry_hand_out(struct pp_file *file, pp_block block, buffer_id buffer, unsigned flags, pp_page *page)
{
    file->pages_out++;
    *page = (pp_page){
        bufmgr_page(file->bufmgr, buffer),
        block,
        {(uintptr_t) file->bufmgr, (uintptr_t) file, buffer | entry_hold_for(flags)},
    };
}

#endif
