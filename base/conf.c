/*
 * conf.c - the syntax of pinpool.conf and of `-c name=value`. A line is empty, a comment, or
 *
 *     name [=] value [# comment]
 *
 * where the value may be in single or double quotes. No value needs an escape, so there are none.
 */
#include "base/conf.h"

#include "base/error.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t\f\v"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

char
conf_lower(char letter)
{
    return (char) (letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

bool
conf_same_word(const char *left, const char *right)
{
    while (*left && conf_lower(*left) == conf_lower(*right)) {
        left++;
        right++;
    }
    return *left == *right;
}

const char *
conf_skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

void
conf_blame_line(const char *dir, unsigned line)
{
    if (line > 0)
        error_format("%s/" CONF_FILE_NAME ", line %u: %s", dir, line, error_message());
}

/* ---- One line ---- */

/* Copies `length` bytes, less the blanks at their end. */
static int
copy_word(char word[CONF_WORD_BYTES], const char *text, size_t length)
{
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    if (length >= CONF_WORD_BYTES)
        return fail(EINVAL, "\"%.20s...\" is too long: a name or value has at most %d bytes", text,
                    CONF_WORD_BYTES - 1);

    memcpy(word, text, length);
    word[length] = '\0';

    /* Text pasted from a web page can look right and not be. */
    for (size_t i = 0; i < length; i++)
        if ((unsigned char) word[i] > 0x7f)
            return fail(EINVAL,
                        "\"%s\" has a character that is not ASCII, such as a no-break space or a curly quote",
                        word);
    return 0;
}

static int
parse_value(const char *text, struct conf_entry *entry)
{
    char quote = *text;

    if (quote != '\'' && quote != '"')
        return copy_word(entry->value, text, strcspn(text, "#"));

    const char *inside = conf_skip_blanks(text + 1);
    const char *close = strchr(inside, quote);

    if (!close)
        return fail(EINVAL, "the value of %s has no closing quote", entry->name);

    const char *rest = conf_skip_blanks(close + 1);

    if (*rest && *rest != '#')
        return fail(EINVAL, "unexpected \"%.20s\" after the value of %s", rest, entry->name);
    return copy_word(entry->value, inside, (size_t) (close - inside));
}

static int
parse_entry(const char *line, struct conf_entry *entry)
{
    const char *name = conf_skip_blanks(line);
    size_t name_bytes = strcspn(name, BLANKS "=#'\"");

    if (name_bytes == 0)
        return fail(EINVAL, "expected name=value, not \"%.40s\"", name);

    int status = copy_word(entry->name, name, name_bytes);
    const char *value = conf_skip_blanks(name + name_bytes);

    if (status < 0)
        return status;
    return parse_value(*value == '=' ? conf_skip_blanks(value + 1) : value, entry);
}

int
conf_parse_option(const char *option, struct conf_entry *entry)
{
    entry->line = 0;
    return parse_entry(option, entry);
}

/* ---- The file ---- */

static int
visit_line(const char *line, unsigned number, conf_visit_fn *visit, void *arg)
{
    struct conf_entry entry = {.line = number};
    char first = *conf_skip_blanks(line);

    if (first == '\0' || first == '#')
        return 0;

    int status = parse_entry(line, &entry);

    return status < 0 ? status : visit(arg, &entry);
}

/* Cuts `text` into lines in place. A line ends in LF, CRLF or CR. */
static int
visit_lines(char *text, const char *dir, conf_visit_fn *visit, void *arg)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));

    for (unsigned number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');

        *end = '\0';

        int status = visit_line(text, number, visit, arg);

        if (status < 0) {
            conf_blame_line(dir, number);
            return status;
        }
        text = next;
    }
    return 0;
}

static int
measure_file(int fd, const char *dir, size_t *bytes)
{
    struct stat facts;

    if (fstat(fd, &facts) < 0)
        return fail_errno("cannot examine %s/" CONF_FILE_NAME, dir);
    if (!S_ISREG(facts.st_mode))
        return fail(EINVAL, "%s/" CONF_FILE_NAME " is %s, not a regular file", dir,
                    S_ISDIR(facts.st_mode)    ? "a directory"
                    : S_ISFIFO(facts.st_mode) ? "a FIFO"
                                              : "a device");
    if (facts.st_size > CONF_MAX_FILE_BYTES)
        return fail(EINVAL, "%s/" CONF_FILE_NAME " is larger than the limit of 1MB", dir);

    *bytes = (size_t) facts.st_size;
    return 0;
}

/* The caller frees *text, also after a failure. */
static int
read_text(int fd, const char *dir, char **text)
{
    size_t bytes = 0;
    size_t length = 0;
    ssize_t got;
    int status = measure_file(fd, dir, &bytes);

    if (status < 0)
        return status;
    *text = calloc(bytes + 1, 1);
    if (!*text)
        return fail_os(ENOMEM, "cannot read %s/" CONF_FILE_NAME, dir);

    while ((got = TEMP_FAILURE_RETRY(read(fd, *text + length, bytes - length))) > 0)
        length += (size_t) got;
    if (got < 0)
        return fail_errno("cannot read %s/" CONF_FILE_NAME, dir);
    if (strlen(*text) < length)
        return fail(EINVAL, "%s/" CONF_FILE_NAME " has NUL bytes: it is UTF-16 or not text; save it as UTF-8",
                    dir);
    return 0;
}

int
conf_read_file(int dir_fd, const char *dir, conf_visit_fn *visit, void *arg)
{
    /* A link to nothing counts as there: starting with the defaults would hide the mistake. */
    struct stat facts;

    if (fstatat(dir_fd, CONF_FILE_NAME, &facts, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return 0;

    /* O_NONBLOCK: opening a FIFO must not wait for a writer. */
    int fd = openat(dir_fd, CONF_FILE_NAME, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0)
        return fail_errno("cannot open %s/" CONF_FILE_NAME, dir);

    char *text = NULL;
    int status = read_text(fd, dir, &text);

    close(fd);
    if (status == 0)
        status = visit_lines(text, dir, visit, arg);
    free(text);
    return status;
}
