/* warm_list.c - writes and reads pinpool.warm. */
#include "storage/warm_list.h"

#include "base/error.h"
#include "base/group.h"
#include "storage/postgres_page.h"
#include "storage/storage.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "pinpoolW"

/* The list is made of words. */
enum {
    WORD = sizeof(uint64_t),
    VERSION = 1,
    HEAD_BYTES = 2 * WORD,
    LARGEST_LIST_BYTES = 1 << 30,

    /* A run, from the low end: its count, its rank, its first block. */
    COUNT_BITS = 12,
    LONGEST_RUN = (1 << COUNT_BITS) - 1,
    FIRST_SHIFT = 64 - BLOCK_BITS,
};

static uint64_t
word_at(const char *at)
{
    uint64_t word;

    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static struct warm_run
run_of(uint64_t word)
{
    return (struct warm_run){word >> FIRST_SHIFT, word & LONGEST_RUN, (uint8_t) (word >> COUNT_BITS)};
}

/* With at least one zero after it. */
static size_t
padded(size_t path_length)
{
    return round_up(path_length + 1, WORD);
}

void
warm_list_free(struct warm_list *self)
{
    free(self->bytes);
    *self = (struct warm_list){0};
}

static int
allocate(struct warm_list *self, size_t capacity)
{
    *self = (struct warm_list){.bytes = calloc(1, capacity + 1), .capacity = capacity};
    return self->bytes ? 0 : fail_os(ENOMEM, "cannot hold " WARM_LIST_NAME);
}

/* ---- Making one ---- */

static void
put_word(struct warm_list *self, uint64_t word)
{
    assert(self->length + WORD <= self->capacity);
    word = htole64(word);
    memcpy(self->bytes + self->length, &word, WORD);
    self->length += WORD;
}

int
warm_list_begin(struct warm_list *self, uint32_t page_bytes, size_t files, size_t blocks)
{
    int status =
        allocate(self, HEAD_BYTES + files * (WORD + padded(LONGEST_PATH) + WORD) + (blocks + 1) * WORD);

    if (status < 0)
        return status;
    put_word(self, word_at(MAGIC));
    put_word(self, (uint64_t) page_bytes << 32 | VERSION);
    return 0;
}

/* A file's runs always have their closing zero, which the next run takes the place of. */
void
warm_list_add_file(struct warm_list *self, const char *path, unsigned format)
{
    size_t length = strnlen(path, LONGEST_PATH);

    put_word(self, (uint64_t) length << 32 | format);
    memcpy(self->bytes + self->length, path, length);
    self->length += padded(length);
    put_word(self, 0);
    self->last_run = (struct warm_run){0};
}

void
warm_list_add_block(struct warm_list *self, pp_block block, uint8_t rank)
{
    struct warm_run *run = &self->last_run;
    bool joins =
        run->count > 0 && run->count < LONGEST_RUN && run->rank == rank && run->first + run->count == block;

    if (!joins)
        *run = (struct warm_run){block, 0, rank};
    run->count++;
    self->length -= joins ? 2 * WORD : WORD;
    put_word(self, run->first << FIRST_SHIFT | (uint64_t) rank << COUNT_BITS | run->count);
    put_word(self, 0);
}

void
warm_list_finish(struct warm_list *self)
{
    put_word(self, XXH3_64bits(self->bytes, self->length));
}

static bool
write_and_sync(const struct warm_list *self, int fd)
{
    for (size_t done = 0; done < self->length;) {
        ssize_t written = pwrite(fd, self->bytes + done, self->length - done, (off_t) done);

        if (written < 0)
            return false;
        done += (size_t) written;
    }
    return fdatasync(fd) == 0;
}

/* The draft is made anew, as an old one may be a link to anything. Either name will do after a power cut. */
int
warm_list_save(const struct warm_list *self, int dir_fd)
{
    if (self->length > LARGEST_LIST_BYTES)
        return fail(EFBIG, WARM_LIST_NAME " would be larger than 1GB");
    unlinkat(dir_fd, WARM_DRAFT_NAME, 0);

    int fd = openat(dir_fd, WARM_DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int status = 0;

    group_share(fd);
    if (fd < 0 || !write_and_sync(self, fd) ||
        renameat(dir_fd, WARM_DRAFT_NAME, dir_fd, WARM_LIST_NAME) != 0) {
        status = fail_errno("cannot write " WARM_LIST_NAME);
        unlinkat(dir_fd, WARM_DRAFT_NAME, 0);
    }
    descriptor_close(&fd);
    return status;
}

/* ---- Reading one ---- */

static int
fail_damaged(const char *how)
{
    return fail(EBADMSG, WARM_LIST_NAME " is damaged: %s", how);
}

static bool
is_format(const struct warm_list *self, uint32_t format)
{
    return format == (PP_POSTGRES | PP_SEGMENTED) ? self->page_bytes == POSTGRES_PAGE_BYTES
                                                  : !(format & ~(uint32_t) (PP_SEGMENTED | PP_CHECKSUM));
}

/* Moves *at past one file and its runs. */
static int
parse_file(struct warm_list *self, const char **at, const char *end)
{
    uint64_t word = word_at(*at);
    const char *path = *at + WORD;
    size_t length = word >> 32;
    pp_block least = 0;

    if (length == 0 || length > LONGEST_PATH || padded(length) > (size_t) (end - path) ||
        strnlen(path, length + 1) != length || !is_format(self, (uint32_t) word))
        return fail_damaged("a file's name or format is not valid");
    for (*at = path + padded(length); *at < end && (word = word_at(*at)); *at += WORD) {
        struct warm_run run = run_of(word);

        if (run.count == 0 || run.first < least || run.first + run.count > (pp_block) 1 << BLOCK_BITS)
            return fail_damaged("a file's blocks are not in order");
        least = run.first + run.count;
        self->blocks[run.rank] += run.count;
    }
    if (*at == end)
        return fail_damaged("a file's blocks have no end");
    *at += WORD;
    return 0;
}

int
warm_list_parse(struct warm_list *self)
{
    if (self->length < HEAD_BYTES + WORD || memcmp(self->bytes, MAGIC, WORD) != 0)
        return fail_damaged("it does not begin as a list does");

    const char *end = self->bytes + self->length - WORD;
    uint32_t version = (uint32_t) word_at(self->bytes + WORD);
    int status = 0;

    if (version != VERSION)
        return fail(EPROTO, WARM_LIST_NAME " has version %u, and this pinpool reads version %d", version,
                    VERSION);
    if (self->length % WORD || word_at(end) != XXH3_64bits(self->bytes, self->length - WORD))
        return fail_damaged("its checksum is wrong");
    self->page_bytes = (uint32_t) (word_at(self->bytes + WORD) >> 32);
    for (const char *at = self->bytes + HEAD_BYTES; status == 0 && at < end;)
        status = parse_file(self, &at, end);
    return status;
}

static int
read_whole(struct warm_list *self, int fd)
{
    struct stat file;

    if (fstat(fd, &file) != 0)
        return fail_errno("cannot read " WARM_LIST_NAME);
    if (!S_ISREG(file.st_mode) || file.st_size > LARGEST_LIST_BYTES)
        return fail_damaged("it is not a regular file of at most 1GB");

    int status = allocate(self, (size_t) file.st_size);

    for (ssize_t found = 1; status == 0 && found > 0 && self->length < self->capacity;) {
        found = pread(fd, self->bytes + self->length, self->capacity - self->length, (off_t) self->length);
        if (found < 0)
            return fail_errno("cannot read " WARM_LIST_NAME);
        self->length += (size_t) found;
    }
    return status;
}

int
warm_list_load(struct warm_list *self, int dir_fd)
{
    int fd = openat(dir_fd, WARM_LIST_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int status = fd < 0 ? fail_errno("cannot open " WARM_LIST_NAME) : read_whole(self, fd);

    descriptor_close(&fd);
    return status < 0 ? status : warm_list_parse(self);
}

bool
warm_file_next_run(struct warm_file *file, struct warm_run *run)
{
    *run = run_of(word_at(file->next_run));
    file->next_run += run->count > 0 ? WORD : 0;
    return run->count > 0;
}

bool
warm_list_next_file(const struct warm_list *self, struct warm_file *file)
{
    for (struct warm_run skipped; file->next_run && warm_file_next_run(file, &skipped);)
        continue;

    const char *at = file->next_run ? file->next_run + WORD : self->bytes + HEAD_BYTES;

    if (at == self->bytes + self->length - WORD)
        return false;
    *file = (struct warm_file){at + WORD, (uint32_t) word_at(at), at + WORD + padded(word_at(at) >> 32)};
    return true;
}
