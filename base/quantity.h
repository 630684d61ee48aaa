/* quantity.h - numbers with units, such as "1.5 GB" and "5min", to and from text. */
#ifndef BASE_QUANTITY_H
#define BASE_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

enum dimension {
    DIMENSION_COUNT,
    DIMENSION_BYTES,
    DIMENSION_MILLISECONDS
};

enum {
    QUANTITY_TEXT_BYTES = 32
};

struct quantity {
    uint64_t amount; /* rounded down; UINT64_MAX, which is in no range, if negative or too large */
    bool rounded;
};

/* A number without a unit must be whole, and is multiplied by `bare_scale`. -EINVAL says what is wrong. */
int quantity_parse(const char *text, enum dimension dimension, uint64_t bare_scale, struct quantity *result);

/* Uses the largest unit that divides the amount. Returns `text`. */
char *quantity_format(char text[QUANTITY_TEXT_BYTES], enum dimension dimension, uint64_t amount);

#endif
