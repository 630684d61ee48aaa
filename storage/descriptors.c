/* descriptors.c - each process's cache of open segments, most recently used first. */
#include "storage/descriptors.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "storage/no_fd.h"
#include "storage/stall.h"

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
    struct kept_descriptor kept; /* only a backend's has a tag: a worker's table is its own */
    struct file_identity identity;
};

int
descriptors_init(struct storage *self)
{
    bool backend = member_is_backend(self->member);
    struct rlimit limit = {0};

    /* A backend that has to do without the directory leaves its reads to the workers. */
    if (backend) {
        self->directory =
            descriptor_keep(descriptor_lift(openat(self->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)));
        self->dir_fd = -1;
    }
    getrlimit(RLIMIT_NOFILE, &limit);
    self->descriptor_limit =
        (uint32_t) max_u64(2, min_u64(limit.rlim_cur / (backend ? BACKEND_SHARE : WORKER_SHARE),
                                      backend ? MOST_IN_BACKEND : MOST_IN_WORKER));
    self->descriptors = calloc(self->descriptor_limit, sizeof *self->descriptors);
    return self->descriptors ? 0 : fail_os(ENOMEM, "cannot join the pool");
}

/* -1 if the program has closed it, or put another file under its number. */
static int
recall(const struct storage *self, struct cached_descriptor *cached)
{
    return member_is_backend(self->member) ? descriptor_recall(&cached->kept) : cached->kept.fd;
}

static void
close_at(struct storage *self, uint32_t index)
{
    struct cached_descriptor *cached = &self->descriptors[index];

    if (recall(self, cached) >= 0)
        no_fd_close(cached->kept.fd, &cached->identity);
    memmove(cached, cached + 1, (--self->descriptor_count - index) * sizeof *cached);
}

void
descriptors_free(struct storage *self)
{
    while (self->descriptor_count > 0)
        close_at(self, self->descriptor_count - 1);
    free(self->descriptors);
    self->descriptors = NULL;
    descriptor_discard(&self->directory);
}

void
descriptors_close_file(struct storage *self, file_id file)
{
    for (uint32_t i = self->descriptor_count; i-- > 0;)
        if (self->descriptors[i].file == file)
            close_at(self, i);
}

/* On FUSE and NFS, close() waits for the server. Work on `wanted` must not get stuck on another file so. */
static bool
might_hang(const struct storage *self, const struct cached_descriptor *cached, file_id wanted)
{
    return stall_has_file(self, cached->file) ||
           (cached->identity.device != self->files[wanted].identity.device &&
            stall_has_disk_of(self, cached->file));
}

/* Another disk may hang with no worker stuck on it yet, so its files stay open. */
void
descriptors_close_others(struct storage *self, file_id file)
{
    for (uint32_t i = self->descriptor_count; i-- > 0;) {
        const struct cached_descriptor *cached = &self->descriptors[i];

        if (cached->file != file && cached->identity.device == self->files[file].identity.device &&
            !might_hang(self, cached, file))
            close_at(self, i);
    }
}

static void
close_least_used(struct storage *self, file_id wanted)
{
    uint32_t index = self->descriptor_count - 1;

    while (index > 0 && might_hang(self, &self->descriptors[index], wanted))
        index--;
    close_at(self, index);
}

bool
descriptors_may_be_stale(const struct storage *self)
{
    return word_load(&self->table->stale_epochs) != self->stale_epochs_seen;
}

void
descriptors_close_stale(struct storage *self)
{
    if (!descriptors_may_be_stale(self))
        return;
    self->stale_epochs_seen = word_load(&self->table->stale_epochs);
    for (uint32_t i = self->descriptor_count; i-- > 0;)
        if (self->descriptors[i].epoch != word_load(&self->files[self->descriptors[i].file].epoch) ||
            !storage_in_use(self, self->descriptors[i].file))
            close_at(self, i);
}

void
descriptors_recall_stale(struct storage *self)
{
    word_add(&self->table->stale_epochs, 1);
    wake_workers(self->member);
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
probe_segment(const struct storage *self, file_id file, uint64_t segment, char name[PATH_BYTES])
{
    char path[PATH_BYTES];
    struct file_facts facts;
    int probe = descriptors_probe(self, file, path);

    path_of_segment(name, path, segment);
    if (probe < 0 || segment == 0)
        return probe;
    close(probe);
    probe = path_probe(self->dir_fd, name, &facts);
    return probe == -ENOENT ? fail(ESTALE, "%s was removed from outside the pool", name) : probe;
}

/* For where there is no /proc. -EAGAIN if the name has gone to another file since the probe. */
static int
open_by_name(const struct storage *self, int probe, const char *name, int flags)
{
    struct file_facts wanted;
    struct file_facts found = {0};
    int status = path_describe(probe, name, &wanted);
    int fd = status < 0 ? status : path_open(self->dir_fd, name, flags | O_NONBLOCK | O_NOCTTY);

    if (fd < 0)
        return fd == -ENOENT ? -EAGAIN : fd;
    if (path_describe(fd, name, &found) == 0 && identity_equal(&found.identity, &wanted.identity) &&
        fcntl(fd, F_SETFL, flags) == 0)
        return fd;
    no_fd_close(fd, &found.identity);
    return -EAGAIN;
}

int
descriptors_open(const struct storage *self, file_id file, uint64_t segment, int flags)
{
    char name[PATH_BYTES];
    int fd;

    do {
        int probe = probe_segment(self, file, segment, name);

        if (probe < 0)
            return probe;
        fd = descriptor_reopen(probe, flags);
        if (fd < 0)
            fd = errno == ENOENT ? open_by_name(self, probe, name, flags) : error_from_errno();
        close(probe);
    } while (fd == -EAGAIN);
    if (fd >= 0)
        return fd;
    return fail_os(-fd, "cannot open %s%s", name,
                   flags & O_DIRECT                  ? " for direct I/O"
                   : (flags & O_ACCMODE) == O_RDONLY ? ""
                                                     : " for writing");
}

static int
open_segment(const struct storage *self, const struct cached_descriptor *wanted)
{
    int direct = self->member->settings.io_direct && wanted->access != ACCESS_BUFFERED ? O_DIRECT : 0;
    int fd = descriptors_open(self, wanted->file, wanted->segment,
                              (wanted->access == ACCESS_READ ? O_RDONLY : O_RDWR) | direct);
    char name[PATH_BYTES];

    /* Only the file's owner may, and it saves a little on every read. */
    if (fd >= 0 && wanted->access == ACCESS_READ)
        fcntl(fd, F_SETFL, O_NOATIME | direct);

    /* Lasts as long as any write through this descriptor, even if we die first. See write_lock.h. */
    if (fd >= 0 && wanted->access != ACCESS_READ && flock(fd, LOCK_SH | LOCK_NB) != 0) {
        close(fd);
        return fail(EBUSY, "%s is locked by another pool or program",
                    path_of_segment(name, storage_name(self, wanted->file), wanted->segment));
    }
    return fd;
}

/* Puts it at the front. */
static int
open_and_cache(struct storage *self, struct cached_descriptor wanted)
{
    bool backend = member_is_backend(self->member);
    int fd;

    if (backend && (self->dir_fd = descriptor_recall(&self->directory)) < 0)
        return fail(EBADF, "the program has closed the library's descriptor of the pool's directory");
    descriptors_close_stale(self);
    if (self->descriptor_count == self->descriptor_limit)
        close_least_used(self, wanted.file);
    while ((fd = open_segment(self, &wanted)) == -EMFILE && self->descriptor_count > 0)
        close_least_used(self, wanted.file);
    if (fd < 0)
        return fd;
    wanted.kept = backend ? descriptor_keep(fd) : (struct kept_descriptor){.fd = fd};
    wanted.identity = self->files[wanted.file].identity;
    memmove(self->descriptors + 1, self->descriptors, self->descriptor_count++ * sizeof wanted);
    self->descriptors[0] = wanted;
    return wanted.kept.fd >= 0 ? wanted.kept.fd
                               : fail_os(EBADF, "cannot open %s", storage_name(self, wanted.file));
}

int
descriptors_get(struct storage *self, file_id file, uint64_t segment, enum access access)
{
    struct cached_descriptor *cache = self->descriptors;
    uint64_t epoch = word_load(&self->files[file].epoch);
    uint32_t index = 0;

    if (access == ACCESS_BUFFERED && !self->member->settings.io_direct)
        access = ACCESS_WRITE;
    while (index < self->descriptor_count &&
           (cache[index].epoch != epoch || cache[index].segment != segment || cache[index].access != access))
        index++;
    if (unlikely(index == self->descriptor_count || recall(self, &cache[index]) < 0)) {
        if (index < self->descriptor_count)
            close_at(self, index);
        return open_and_cache(self, (struct cached_descriptor){
                                        .epoch = epoch, .segment = segment, .access = access, .file = file});
    }
    if (index > 0) {
        struct cached_descriptor found = cache[index];

        memmove(cache + 1, cache, index * sizeof *cache);
        cache[0] = found;
    }
    return cache[0].kept.fd;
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
