/* fuzz_bucket.c - any bytes, with their checksum, as each kind of object in a bucket, and as a listing. */
#include "tests/fuzz/scratch.h"

#include "remote/manifest.h"
#include "remote/nodes.h"
#include "remote/overlay.h"
#include "remote/store.h"

#include <string.h>

enum {
    PAGE = 4096,
    NODE_CACHE_BYTES = 256 << 10
};

/* As a follower takes them: each written page is made at once. */
static void
read_records(struct bucket_records records)
{
    struct manifest manifest = {0};
    struct overlay overlay = {.page_bytes = PAGE};
    struct manifest_file *file;
    struct bucket_entry entry;
    struct bucket_uses sum;
    char *page = calloc(1, PAGE);

    while (bucket_next_record(&records, &entry) > 0) {
        /* A log object alone lacks the files that it changes. */
        if (manifest_apply(&manifest, &entry, &file) < 0)
            continue;
        require(page && overlay_add(&overlay, &entry) == 0);
        if (file && file->format.page_bytes == PAGE)
            overlay_apply(&overlay, (struct overlay_key){file->id, entry.record.value / PAGE},
                          file->image_bytes, file->format.has_checksums, page);
    }
    for (const struct manifest_name *name = manifest.names; name; name = name->next)
        require(*name->path && *name->path != '/' && !strstr(name->path, "/../") &&
                strncmp(name->path, "../", 3) != 0 && strlen(name->path) <= LONGEST_PATH &&
                name->file->names > 0);
    require(manifest_sum_uses(&manifest, &sum) == 0);
    free(sum.list);
    free(page);
    overlay_clear(&overlay);
    manifest_clear(&manifest);
}

static void
read_sealed(struct bucket_seal *object, size_t size)
{
    struct bucket_head head = {*object, .base = object->number, .span_count = 1,
                               .spans = {{0, object->term}}};
    struct bucket_head found;
    struct bucket_records records;

    bucket_seal(object, size, BUCKET_HEAD_MAGIC);
    if (bucket_decode_head(object, size, &found) == 0) {
        require(bucket_head_bytes(&found) == size);
        require(found.first_log > found.last_log || bucket_log_term(&found, found.last_log) != 0);
        (void) bucket_check_mark(&found, found.mark);
    }
    bucket_seal(object, size, BUCKET_BASE_MAGIC);
    if (bucket_decode_base(&head, object, size, &found, &records) == 0) {
        require(found.base < head.base);
        read_records(records);
    }
    bucket_seal(object, size, BUCKET_LOG_MAGIC);
    if (bucket_decode_log(&head, object->number, object, size, &records) == 0)
        read_records(records);
}

/* A node stands for each that it leads to, so the way down is as long as any. */
static void
read_node(const uint8_t *data, size_t size)
{
    static struct bucket_node node;
    uint32_t bytes = (uint32_t) (min_u64(size, sizeof node) / sizeof *node.refs * sizeof *node.refs);
    struct bucket_image image = {{1, 0, bytes, bucket_checksum(0, data, bytes)},
                                 (uint32_t) (size % (BUCKET_DEEPEST_TREE + 1))};
    struct bucket_ref ref;
    struct nodes *nodes;
    int status = NODES_MISSING;

    memcpy(&node, data, bytes);
    if (bucket_decode_node(0, &image.root, &node) < 0)
        return;
    require(nodes_make(NODE_CACHE_BYTES, &nodes) == 0);
    for (uint32_t i = 0; status == NODES_MISSING && i <= image.depth; i++)
        if ((status = nodes_find_page(nodes, &image, PAGE, size % 5, &ref)) == NODES_MISSING)
            nodes_put(nodes, &ref, &node);
    require(status < 0 || !ref.segment || (uint64_t) ref.offset + ref.bytes <= BUCKET_LARGEST_SEGMENT);
    nodes_free(nodes);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bucket_head head;
    void *object = malloc(size + (size == 0));

    require(object);
    memcpy(object, data, size);
    (void) bucket_decode_head(object, size, &head);
    if (size >= sizeof(struct bucket_seal))
        read_sealed(object, size);
    read_node(data, size);
    (void) store_xml_text(object, (char *) object + size, "Key", (char[16]){0}, 16);
    free(object);
    return 0;
}
