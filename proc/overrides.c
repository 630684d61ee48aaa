/* overrides.c - a pool's -c settings. */
#include "proc/overrides.h"

#include "base/conf.h"
#include "base/error.h"

#include <string.h>

static const char key[] = "setting";

static int
setting_of(const char *option)
{
    struct conf_entry entry;
    int status = conf_parse_option(option, &entry);

    return status < 0 ? status : settings_find(entry.name);
}

void
overrides_remove(struct overrides *self, size_t setting)
{
    for (size_t at = 0, bytes; at < self->bytes; at += bytes) {
        bytes = strlen(self->text + at) + 1;
        if (setting_of(self->text + at) == (int) setting) {
            self->bytes -= bytes;
            memmove(self->text + at, self->text + at + bytes, self->bytes - at);
            return;
        }
    }
}

int
overrides_add(struct overrides *self, const char *option)
{
    size_t bytes = strlen(option) + 1;
    int setting = setting_of(option);

    if (setting < 0)
        return setting;
    overrides_remove(self, (size_t) setting);
    if (bytes > OVERRIDES_BYTES - self->bytes)
        return fail(EINVAL, "the settings given take more than %d bytes; put them in " CONF_FILE_NAME,
                    OVERRIDES_BYTES);
    memcpy(self->text + self->bytes, option, bytes);
    self->bytes += bytes;
    return 0;
}

int
overrides_add_list(struct overrides *self, const char *const options[])
{
    int status = 0;

    for (size_t i = 0; status == 0 && options && options[i]; i++)
        status = overrides_add(self, options[i]);
    return status;
}

int
overrides_add_fields(struct overrides *self, const struct fields *fields)
{
    int status = 0;

    for (const char *option = NULL; status == 0 && (option = fields_next(fields, key, option));)
        status = overrides_add(self, option);
    return status;
}

void
overrides_to_fields(const struct overrides *self, struct fields *fields)
{
    for (size_t at = 0; at < self->bytes; at += strlen(self->text + at) + 1)
        fields_add(fields, key, "%s", self->text + at);
}

const char *const *
overrides_list(const struct overrides *self, const char *list[MOST_SETTINGS + 1])
{
    size_t count = 0;

    for (size_t at = 0; at < self->bytes; at += strlen(self->text + at) + 1)
        list[count++] = self->text + at;
    list[count] = NULL;
    return list;
}
