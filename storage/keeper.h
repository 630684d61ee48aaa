/*
 * keeper.h - keeps open files alive for the sake of their flocks, one for each entry of the file table.
 *
 * A mapping does that without using a descriptor, and undoing one never waits for a file system, as close()
 * can. A descriptor is used where a mapping will not do: past the kernel's limit on mappings; on overlayfs,
 * where a mapping keeps only the file beneath; and without /proc, which alone can tell about a mapping's
 * file.
 */
#ifndef STORAGE_KEEPER_H
#define STORAGE_KEEPER_H

#include <stdbool.h>
#include <stdint.h>

struct keeper;

/* NULL if memory is short. */
struct keeper *keeper_create(uint32_t files);
void keeper_destroy(struct keeper *keeper);

/* Replaces what was kept for that file. `generation` is odd. False, with errno, if it cannot. */
bool keeper_keep(struct keeper *keeper, uint32_t file, uint64_t generation, int fd, bool on_overlay);
void keeper_let_go(struct keeper *keeper, uint32_t file);
/* That of what is kept for the file, or 0. */
uint64_t keeper_generation(const struct keeper *keeper, uint32_t file);
bool keeper_file_is_deleted(const struct keeper *keeper, uint32_t file);

#endif
