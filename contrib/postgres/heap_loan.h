/*
 * heap_loan.h - the bytes that borrowed rows point into. They are the pinned page itself, except with
 * PINPOOL_DEBUG: then they are a copy that becomes unreadable when the loan ends.
 */
#ifndef CONTRIB_POSTGRES_HEAP_LOAN_H
#define CONTRIB_POSTGRES_HEAP_LOAN_H

#include <stddef.h>

struct heap_loan {
    unsigned char *copies;
    size_t turn;
};

/* Returns 0 or a negative errno. A zeroed loan is ready for use. */
int heap_loan_begin(struct heap_loan *loan, const void *page, const unsigned char **bytes);
void heap_loan_end(struct heap_loan *loan);
void heap_loan_free(struct heap_loan *loan);

#endif
