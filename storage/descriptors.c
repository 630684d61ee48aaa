/* descriptors.c - each process's cache of open segments, most recently used first. */
#include "storage/descriptors.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "storage/no_fd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* A backend's descriptors come out of its program's allowance. */
enum {
    MOST_IN_BACKEND = 64,
    BACKEND_SHARE = 8,
    MOST_IN_WORKER = 256,
    WORKER_SHARE = 4
};

struct cached_descriptor {
    uint64_t epoch;
    uint64_t segment;
    enum access access;
    file_id file;
    int fd;
    struct file_identity identity;
};

int
descriptors_init(struct storage *self)
{
    bool backend = member_is_backend(self->member);
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    self->descriptor_limit =
        (uint32_t) max_u64(2, min_u64(limit.rlim_cur / (backend ? BACKEND_SHARE : WORKER_SHARE),
                                      backend ? MOST_IN_BACKEND : MOST_IN_WORKER));
    self->descriptors = calloc(self->descriptor_limit, sizeof *self->descriptors);
    return self->descriptors ? 0 : fail_os(ENOMEM, "cannot join the pool");
}

static void
close_at(struct storage *self, uint32_t index)
{
    struct cached_descriptor *cached = &self->descriptors[index];

    no_fd_close(cached->fd, &cached->identity);
    memmove(cached, cached + 1, (--self->descriptor_count - index) * sizeof *cached);
}

void
descriptors_free(struct storage *self)
{
    descriptors_close_others(self, NO_FILE);
    free(self->descriptors);
    self->descriptors = NULL;
}

void
descriptors_close_file(struct storage *self, file_id file)
{
    for (uint32_t i = self->descriptor_count; i-- > 0;)
        if (self->descriptors[i].file == file)
            close_at(self, i);
}

void
descriptors_close_others(struct storage *self, file_id file)
{
    for (uint32_t i = self->descriptor_count; i-- > 0;)
        if (self->descriptors[i].file != file)
            close_at(self, i);
}

void
descriptors_close_stale(struct storage *self)
{
    uint64_t ended = word_load(&self->table->stale_epochs);

    if (ended == self->stale_epochs_seen)
        return;
    self->stale_epochs_seen = ended;
    for (uint32_t i = self->descriptor_count; i-- > 0;)
        if (self->descriptors[i].epoch != word_load(&self->files[self->descriptors[i].file].epoch) ||
            !storage_in_use(self, self->descriptors[i].file))
            close_at(self, i);
}

bool
descriptors_may_open(const struct storage *self, file_id file)
{
    return !member_is_backend(self->member) ||
           (self->open_counts[file] > 0 && !no_fd_contains(&self->files[file].identity));
}

/* A rename goes from the name in use to the spare one, and then swaps them: look in that order. */
int
descriptors_probe(const struct storage *self, file_id file, char path[PATH_BYTES])
{
    const struct file_entry *entry = &self->files[file];
    AO_t in_use;

    do {
        in_use = word_load(&entry->name_in_use);
        for (AO_t name = in_use; name < in_use + 2; name++) {
            struct file_facts facts;
            int fd =
                path_probe(self->dir_fd, path_of_segment(path, self->names[file].path[name & 1], 0), &facts);

            if (fd >= 0 && identity_equal(&facts.identity, &entry->identity))
                return fd;
            if (fd >= 0)
                close(fd);
            else if (fd != -ENOENT && fd != -ENOTDIR && fd != -EISDIR && fd != -EINVAL && name == in_use)
                return fd;
        }
    } while (word_load(&entry->name_in_use) != in_use);
    return fail(ESTALE, "%s was removed or replaced from outside the pool", storage_name(self, file));
}

int
descriptors_find_name(const struct storage *self, file_id file, char path[PATH_BYTES])
{
    int probe = descriptors_probe(self, file, path);

    if (probe < 0)
        return probe;
    close(probe);
    return 0;
}

static int
open_segment(const struct storage *self, const struct cached_descriptor *wanted)
{
    char path[PATH_BYTES];
    char segment_path[PATH_BYTES];
    struct file_facts facts;
    int probe = descriptors_probe(self, wanted->file, path);

    path_of_segment(segment_path, path, wanted->segment);
    if (probe >= 0 && wanted->segment > 0) {
        close(probe);
        probe = path_probe(self->dir_fd, segment_path, &facts);
        if (probe == -ENOENT)
            return fail(ESTALE, "%s was removed from outside the pool", segment_path);
    }
    if (probe < 0)
        return probe;

    bool direct = self->member->settings.io_direct && wanted->access != ACCESS_BUFFERED;
    int fd = descriptor_reopen(probe,
                               (wanted->access == ACCESS_READ ? O_RDONLY : O_RDWR) | (direct ? O_DIRECT : 0));

    if (fd < 0)
        fd = fail_errno("cannot open %s%s", segment_path, direct ? " for direct I/O" : "");
    close(probe);

    /* Only the file's owner may, and it saves a little on every read. */
    if (fd >= 0 && wanted->access == ACCESS_READ)
        fcntl(fd, F_SETFL, O_NOATIME | (direct ? O_DIRECT : 0));

    /* Lasts as long as any write through this descriptor, even if we die first. See write_lock.h. */
    if (fd >= 0 && wanted->access != ACCESS_READ && flock(fd, LOCK_SH | LOCK_NB) != 0) {
        close(fd);
        return fail(EBUSY, "%s is locked by another pool or program", segment_path);
    }
    return fd;
}

int
descriptors_get(struct storage *self, file_id file, uint64_t segment, enum access access)
{
    struct cached_descriptor *cache = self->descriptors;
    struct cached_descriptor wanted = {
        .epoch = word_load(&self->files[file].epoch),
        .segment = segment,
        .access = access == ACCESS_BUFFERED && !self->member->settings.io_direct ? ACCESS_WRITE : access,
        .file = file,
    };
    uint32_t index = 0;

    while (index < self->descriptor_count &&
           (cache[index].epoch != wanted.epoch || cache[index].segment != segment ||
            cache[index].access != wanted.access))
        index++;
    if (index < self->descriptor_count) {
        wanted = cache[index];
    } else {
        descriptors_close_stale(self);
        if (member_is_backend(self->member) && (self->dir_fd = descriptor_recall(&self->directory)) < 0)
            return fail(EBADF, "the program has closed the library's descriptor of the pool's directory");
        if (self->descriptor_count == self->descriptor_limit)
            close_at(self, self->descriptor_count - 1);
        while (((wanted.fd = open_segment(self, &wanted)) == -EMFILE) && self->descriptor_count > 0)
            close_at(self, self->descriptor_count - 1);
        if (wanted.fd < 0)
            return wanted.fd;
        wanted.identity = self->files[file].identity;
        index = self->descriptor_count++;
    }
    memmove(cache + 1, cache, index * sizeof *cache);
    cache[0] = wanted;
    return wanted.fd;
}

int
descriptors_locate(struct storage *self, file_id file, pp_block block, enum access access,
                   struct place *place)
{
    uint64_t pages = word_load(&self->files[file].segment_pages);
    uint64_t segment = block < pages ? 0 : block / pages;

    place->offset = (block - segment * pages) * self->page_bytes;
    place->fd = descriptors_get(self, file, segment, access);
    return place->fd < 0 ? place->fd : 0;
}
