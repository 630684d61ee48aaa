/* fields.h - a list of "key=value" strings, each ended by a NUL. A key may come more than once. */
#ifndef BASE_FIELDS_H
#define BASE_FIELDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FIELDS_BYTES = 8192
};

/* Only `bytes` needs to start as 0. */
struct fields {
    size_t bytes;
    char text[FIELDS_BYTES];
};

/* False, and nothing added, if there is no room. */
bool fields_add(struct fields *self, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void fields_add_number(struct fields *self, const char *key, uint64_t number);
/* After `bytes` of text have come from outside: drops a last string that has no end. */
void fields_accept(struct fields *self, size_t bytes);

/* The key's next value after `previous`, or its first if that is NULL. NULL if there is none. */
const char *fields_next(const struct fields *self, const char *key, const char *previous);
/* The key's first value; "" or 0 if there is none. */
const char *fields_text(const struct fields *self, const char *key);
uint64_t fields_number(const struct fields *self, const char *key);

#endif
