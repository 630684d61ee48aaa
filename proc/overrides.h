/* overrides.h - a pool's -c settings, with only the last for each name, so that they do not pile up. */
#ifndef PROC_OVERRIDES_H
#define PROC_OVERRIDES_H

#include "base/fields.h"
#include "shmem/settings.h"

enum {
    OVERRIDES_BYTES = 4096
};

/* Starts as zeros. */
struct overrides {
    size_t bytes;
    char text[OVERRIDES_BYTES]; /* "name=value" strings, as they were given */
};

/* Each refuses a name that is no setting's. The values are not looked at. */
int overrides_add(struct overrides *self, const char *option);
int overrides_add_list(struct overrides *self, const char *const options[]); /* NULL, or NULL-ended */
/* In a message, each is the value of a field named "setting". */
int overrides_add_fields(struct overrides *self, const struct fields *fields);
void overrides_to_fields(const struct overrides *self, struct fields *fields);

void overrides_remove(struct overrides *self, size_t setting);
/* Fills in and returns `list`, which ends with NULL and points into `self`. */
const char *const *overrides_list(const struct overrides *self, const char *list[MOST_SETTINGS + 1]);

#endif
