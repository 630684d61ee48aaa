/* quantity.c - numbers with units. In integers only: exact, and the same in every locale. */
#include "base/quantity.h"

#include "base/conf.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define KILO UINT64_C(1024)
#define SECOND UINT64_C(1000)

/* From large to small within a dimension. The first spelling is the one that we print. */
static const struct unit {
    enum dimension dimension;
    uint64_t scale;
    const char *spellings[3];
} units[] = {
    {DIMENSION_BYTES, KILO << 30, {"TB", "TiB", "T"}},
    {DIMENSION_BYTES, KILO << 20, {"GB", "GiB", "G"}},
    {DIMENSION_BYTES, KILO << 10, {"MB", "MiB", "M"}},
    {DIMENSION_BYTES, KILO, {"kB", "KiB", "k"}},
    {DIMENSION_BYTES, 1, {"B"}},
    {DIMENSION_MILLISECONDS, SECOND * 60 * 60 * 24, {"d"}},
    {DIMENSION_MILLISECONDS, SECOND * 60 * 60, {"h"}},
    {DIMENSION_MILLISECONDS, SECOND * 60, {"min"}},
    {DIMENSION_MILLISECONDS, SECOND, {"s"}},
    {DIMENSION_MILLISECONDS, 1, {"ms"}},
};

enum {
    UNIT_COUNT = sizeof units / sizeof units[0],
    SPELLING_COUNT = sizeof units[0].spellings / sizeof units[0].spellings[0]
};

static const char *const expectations[] = {
    [DIMENSION_COUNT] = "expected a whole number",
    [DIMENSION_BYTES] = "expected a whole number, or a number with B, kB, MB, GB or TB",
    [DIMENSION_MILLISECONDS] = "expected a whole number, or a number with ms, s, min, h or d",
};

/* 0 if there is no such unit. */
static uint64_t
unit_scale(enum dimension dimension, const char *name)
{
    for (const struct unit *unit = units; unit < units + UNIT_COUNT; unit++)
        for (size_t i = 0; i < SPELLING_COUNT && unit->spellings[i]; i++)
            if (unit->dimension == dimension && conf_same_word(name, unit->spellings[i]))
                return unit->scale;
    return 0;
}

/* 0.DIGITS times `scale`, by long multiplication from the last digit. */
static struct quantity
scale_fraction(const char *digits, size_t count, uint64_t scale)
{
    struct quantity result = {0};

    while (count-- > 0) {
        uint64_t tenfold = (uint64_t) (digits[count] - '0') * scale + result.amount;

        result.amount = tenfold / 10;
        result.rounded |= tenfold % 10 != 0;
    }
    return result;
}

/* DIGITS times `scale`, plus `extra`. */
static uint64_t
scale_whole(const char *digits, size_t count, uint64_t scale, uint64_t extra)
{
    uint64_t amount = 0;

    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(amount, 10, &amount) ||
            __builtin_add_overflow(amount, (uint64_t) (digits[i] - '0') * scale, &amount))
            return UINT64_MAX;
    return __builtin_add_overflow(amount, extra, &amount) ? UINT64_MAX : amount;
}

int
quantity_parse(const char *text, enum dimension dimension, uint64_t bare_scale, struct quantity *result)
{
    const char *whole = text + (*text == '-' || *text == '+');
    size_t whole_digits = strspn(whole, DIGITS);
    bool has_point = whole[whole_digits] == '.';
    const char *fraction = whole + whole_digits + has_point;
    size_t fraction_digits = strspn(fraction, DIGITS);
    const char *unit = conf_skip_blanks(fraction + fraction_digits);
    uint64_t scale = *unit ? unit_scale(dimension, unit) : bare_scale;

    if (*unit == ',' && strspn(unit + 1, DIGITS) > 0)
        return fail(EINVAL, "a comma is ambiguous; write a fraction as 1.5 and a thousand as 1000");
    if (whole_digits + fraction_digits == 0 || scale == 0 || (has_point && !*unit))
        return fail(EINVAL, "%s", expectations[dimension]);

    *result = scale_fraction(fraction, fraction_digits, scale);
    result->amount = *text == '-' ? UINT64_MAX : scale_whole(whole, whole_digits, scale, result->amount);
    return 0;
}

char *
quantity_format(char text[QUANTITY_TEXT_BYTES], enum dimension dimension, uint64_t amount)
{
    const char *name = "";

    for (const struct unit *unit = units; unit < units + UNIT_COUNT && amount > 0; unit++) {
        if (unit->dimension == dimension && amount % unit->scale == 0) {
            amount /= unit->scale;
            name = unit->spellings[0];
            break;
        }
    }
    (void) snprintf(text, QUANTITY_TEXT_BYTES, "%" PRIu64 "%s", amount, name);
    return text;
}
