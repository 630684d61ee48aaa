/* conf.h - the syntax of pinpool.conf and of `-c name=value`. It knows no setting. */
#ifndef BASE_CONF_H
#define BASE_CONF_H

#include <stdbool.h>
#include <stddef.h>

#define CONF_FILE_NAME "pinpool.conf"

enum {
    CONF_MAX_FILE_BYTES = 1 << 20,
    CONF_WORD_BYTES = 256
};

struct conf_entry {
    char name[CONF_WORD_BYTES];  /* never empty */
    char value[CONF_WORD_BYTES]; /* without its quotes and the blanks around it; may be empty */
    unsigned line;               /* from 1; 0 if it is not from the file */
};

typedef int conf_visit_fn(void *arg, const struct conf_entry *entry);

/* Visits each entry of the file, if there is one, until a visit fails. A failure's message gets its line. */
int conf_read_file(int dir_fd, const char *dir, conf_visit_fn *visit, void *arg);

/* Parses one "name=value". */
int conf_parse_option(const char *option, struct conf_entry *entry);

/* Puts the file and line in front of this thread's message, unless `line` is 0. */
void conf_blame_line(const char *dir, unsigned line);

/* Case and blanks, whatever the locale: strcasecmp() in a Turkish one tells "IO" from "io". */
char conf_lower(char letter);
bool conf_same_word(const char *left, const char *right);
const char *conf_skip_blanks(const char *text);

#endif
