/* text.c - users' bytes as inert text, for the log and for terminals. */
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the UTF-8 character at `bytes`, or 0 if it is not one. Reads no further than a NUL. */
static size_t
decode(const unsigned char *bytes, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};

    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code >= 0xf8)
        return 0;

    size_t length = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;

    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

    return *code >= smallest[length] && *code <= 0x10ffff && !surrogate ? length : 0;
}

/* C0, DEL and C1; and what breaks a line or reverses the direction of the text after it. */
static bool
is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

char *
text_escape(char *to, size_t to_bytes, const char *from)
{
    size_t used = 0;

    if (to_bytes == 0)
        return to;

    while (*from) {
        char piece[sizeof "\\xff"] = "";
        uint32_t code;
        size_t length = decode((const unsigned char *) from, &code);

        if (length == 0 || is_control(code)) {
            length = 1;
            (void) snprintf(piece, sizeof piece, "\\x%02x", (unsigned char) *from);
        } else if (code == '\\') {
            memset(piece, '\\', 2);
        } else {
            memcpy(piece, from, length);
        }

        size_t piece_bytes = strlen(piece);

        if (used + piece_bytes >= to_bytes)
            break;
        memcpy(to + used, piece, piece_bytes);
        used += piece_bytes;
        from += length;
    }
    to[used] = '\0';
    return to;
}
