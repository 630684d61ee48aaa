/*
 * heap_loan.c - makes a dangling borrowed row fault in a debug build. Otherwise it would go unnoticed
 * until the buffer is reused, and no sanitizer sees into the pool.
 */
#include "heap_loan.h"

#include "heap.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#ifdef PINPOOL_DEBUG
static const bool lends_copies = true;
#else
static const bool lends_copies = false;
#endif

enum {
    COPY_STRIDE_BYTES = 64 * 1024, /* a multiple of the system's page size */
    COPIES = 1024,                 /* an address is readable again only after this many loans */
    ALL_COPIES_BYTES = COPIES * COPY_STRIDE_BYTES
};

static unsigned char *
current_copy(const struct heap_loan *loan)
{
    return loan->copies + loan->turn % COPIES * COPY_STRIDE_BYTES;
}

int
heap_loan_begin(struct heap_loan *loan, const void *page, const unsigned char **bytes)
{
    if (!lends_copies) {
        *bytes = page;
        return 0;
    }

    if (!loan->copies) {
        void *copies = mmap(NULL, ALL_COPIES_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (copies == MAP_FAILED)
            return -ENOMEM;
        loan->copies = copies;
    }
    if (mprotect(current_copy(loan), HEAP_PAGE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return -ENOMEM;
    *bytes = memcpy(current_copy(loan), page, HEAP_PAGE_BYTES);
    return 0;
}

void
heap_loan_end(struct heap_loan *loan)
{
    if (!loan->copies)
        return;
    (void) mprotect(current_copy(loan), HEAP_PAGE_BYTES, PROT_NONE);
    loan->turn++;
}

void
heap_loan_free(struct heap_loan *loan)
{
    if (loan->copies)
        (void) munmap(loan->copies, ALL_COPIES_BYTES);
}
