/* gets.c - plain parallel GETs of a bucket's segments: whole, unchecked, into buffers that are used again. */
#include "bench/contestants/delay.h"
#include "bench/contestants/pinpool_part.h"
#include "bench/trial/layout.h"
#include "remote/format.h"
#include "remote/store.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    GETS_AT_ONCE = 16,
    MOST_SEGMENTS = 4096
};

struct segments {
    char keys[MOST_SEGMENTS][BUCKET_KEY_BYTES];
    size_t count;
};

static int
list_segment(void *segments, const char *name, uint64_t bytes, time_t modified)
{
    struct segments *self = segments;

    (void) bytes, (void) modified;
    if (self->count == MOST_SEGMENTS)
        trial_fail("the bucket has too many segments");
    FORMAT(self->keys[self->count], BUCKET_SEGMENT_FOLDER "%s", name);
    self->count++;
    return 0;
}

static void
start_get(struct store *store, struct store_request *request, const char *key)
{
    *request = (struct store_request){
        .into = request->into, .length = BUCKET_LARGEST_SEGMENT, .deadline = NO_DEADLINE};
    FORMAT(request->key, "%s", key);
    store_start(store, request);
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);
    bool saves = strcmp(trial->variant, "saved") == 0;
    char path[PATH_MAX];
    static struct segments segments;
    static char buffers[GETS_AT_ONCE][BUCKET_LARGEST_SEGMENT];
    static struct store_request requests[GETS_AT_ONCE];
    struct store *store;
    int fd = saves ? file_open(FORMAT(path, "%s/" STORE_DIR "/segments", trial->data_dir), O_WRONLY | O_CREAT)
                   : -1;
    uint64_t bytes = 0;
    size_t asked = 0;

    for (size_t i = 0; i < GETS_AT_ONCE; i++)
        requests[i].into = memset(buffers[i], 1, sizeof buffers[i]);
    file_system_sync(trial->data_dir);
    delay_store(trial->job.added_ms);
    require(store_open(trial->bucket, NULL, NULL, &store));
    require(store_list(store, BUCKET_SEGMENT_FOLDER, 60000, list_segment, &segments));

    uint64_t start_ns = clock_ns();

    for (; asked < GETS_AT_ONCE && asked < segments.count; asked++)
        start_get(store, &requests[asked], segments.keys[asked]);
    for (struct store_request *ended; (ended = store_next(store, NO_DEADLINE));) {
        require(store_result(ended));
        bytes += ended->bytes;
        if (saves && write(fd, ended->into, ended->bytes) != (ssize_t) ended->bytes)
            trial_fail("cannot save the segments: is the disk full?");
        if (asked < segments.count)
            start_get(store, ended, segments.keys[asked++]);
    }
    if (saves && fsync(fd) != 0)
        trial_fail("cannot sync the segments: %s", strerror(errno));
    trial_record(trial, "ns", (double) (clock_ns() - start_ns));
    if (bytes / PAGE_BYTES < trial->job.pages ||
        bytes / PAGE_BYTES > trial->job.pages + trial->job.pages / 100 + 1)
        trial_fail("the segments have %" PRIu64 " bytes, which are not the file's", bytes);
    return 0;
}
