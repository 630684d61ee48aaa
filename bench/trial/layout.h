/*
 * layout.h - what lies in the data directory, which is also the pool's directory.
 *
 *     trial               the struct trial in progress
 *     pages               the plain file of pages
 *     store/              emptied for each trial that uses it: a file of records, or the accounts with their
 *                         log and pinpool's pool for them
 *     postgres-MAJOR/     belongs to the server's user
 *         extension.so
 *         plain/, checksummed/     clusters
 *         pages, rows, wide_rows   a link to each table's file, made once the table is whole
 */
#ifndef BENCH_TRIAL_LAYOUT_H
#define BENCH_TRIAL_LAYOUT_H

#include "bench/trial/job.h"

#define TRIAL_FILE "trial"
#define STORE_DIR "store"
#define EXTENSION_FILE "extension.so"

enum {
    POSTGRES_PEER_MAJOR = 18 /* an older server only makes the tables of rows */
};

static inline const char *
table_name(enum table table)
{
    return table == TABLE_PAGES ? "pages" : table == TABLE_ROWS ? "rows" : "wide_rows";
}

#endif
