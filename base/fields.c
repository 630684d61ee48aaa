/* fields.c - a list of "key=value" strings. */
#include "base/fields.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool
fields_add(struct fields *self, const char *key, const char *format, ...)
{
    size_t end = self->bytes + strlen(key) + 1;
    va_list arguments;

    if (end >= FIELDS_BYTES)
        return false;
    *stpcpy(self->text + self->bytes, key) = '=';
    va_start(arguments, format);
    end += (size_t) vsnprintf(self->text + end, FIELDS_BYTES - end, format, arguments);
    va_end(arguments);
    if (end >= FIELDS_BYTES)
        return false;
    self->bytes = end + 1;
    return true;
}

void
fields_add_number(struct fields *self, const char *key, uint64_t number)
{
    fields_add(self, key, "%" PRIu64, number);
}

void
fields_accept(struct fields *self, size_t bytes)
{
    while (bytes > 0 && self->text[bytes - 1])
        bytes--;
    self->bytes = bytes;
}

const char *
fields_next(const struct fields *self, const char *key, const char *previous)
{
    size_t length = strlen(key);

    for (const char *field = previous ? strchr(previous, '\0') + 1 : self->text;
         field < self->text + self->bytes; field += strlen(field) + 1)
        if (strncmp(field, key, length) == 0 && field[length] == '=')
            return field + length + 1;
    return NULL;
}

const char *
fields_text(const struct fields *self, const char *key)
{
    const char *value = fields_next(self, key, NULL);

    return value ? value : "";
}

uint64_t
fields_number(const struct fields *self, const char *key)
{
    return strtoull(fields_text(self, key), NULL, 10);
}
