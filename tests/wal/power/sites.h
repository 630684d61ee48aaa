/*
 * sites.h - names each place where the log's code syncs, so that a test can do without one.
 *
 * The library has no test hooks. power.mk compiles those of its files again, with this header in front and
 * with SITES_OF_FOLDER defined. Each call then puts a site into a section, and says when it is under way.
 */
#ifndef TESTS_WAL_POWER_SITES_H
#define TESTS_WAL_POWER_SITES_H

#include <stdbool.h>
#include <stdint.h>

struct site {
    const char *function, *call;
};

extern const struct site *site_under_way;
extern bool gate_is_removed;

#define AT_SITE(name, ...)                                                                                   \
    ({                                                                                                       \
        static const struct site site_ = {__func__, #name "(" #__VA_ARGS__ ")"};                             \
        static const struct site *const entry_ __attribute__((used, section("sync_sites"))) = &site_;        \
        site_under_way = &site_;                                                                             \
        int status_ = name(__VA_ARGS__);                                                                     \
        site_under_way = NULL;                                                                               \
        status_;                                                                                             \
    })

#if defined(SITES_OF_wal)
#include "wal/disk.h"
#define disk_sync(...) AT_SITE(disk_sync, __VA_ARGS__)
#define disk_sync_directory(...) AT_SITE(disk_sync_directory, __VA_ARGS__)
#define disk_sync_parent(...) AT_SITE(disk_sync_parent, __VA_ARGS__)
#elif defined(SITES_OF_worker)
#include "storage/sync.h"
#define sync_file(...) AT_SITE(sync_file, __VA_ARGS__)
#define sync_directories(...) AT_SITE(sync_directories, __VA_ARGS__)
#elif defined(SITES_OF_bufmgr)
#include "wal/await.h"
#define wal_await(...) (gate_is_removed ? 0 : wal_await(__VA_ARGS__))
#endif

#endif
