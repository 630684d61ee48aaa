/* text.h - users' bytes as inert text, for the log and for terminals. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stddef.h>

/*
 * Copies `from` as one line of valid UTF-8 without control characters: those, and bytes that are not
 * UTF-8, become \xNN, and a backslash is doubled. Cuts at a whole character to fit. Returns `to`.
 */
char *text_escape(char *to, size_t to_bytes, const char *from);

#endif
