/* nodes.c - a cache of nodes. Each has its place in one small set, from which the least recently used goes.
 */
#include "remote/nodes.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    WAYS = 16 /* more than a tree is deep */
};

struct tag {
    struct bucket_ref ref;
    uint64_t used_at;
};

struct nodes {
    uint64_t sets, clock;
    struct tag *tags;
    struct bucket_node *nodes;
};

int
nodes_make(uint64_t most_bytes, struct nodes **nodes)
{
    struct nodes *self = calloc(1, sizeof *self);

    if (self) {
        self->sets = max_u64(1, most_bytes / sizeof *self->nodes / WAYS);
        self->tags = calloc(self->sets * WAYS, sizeof *self->tags);
        self->nodes = calloc(self->sets * WAYS, sizeof *self->nodes);
    }
    if (!self || !self->tags || !self->nodes) {
        nodes_free(self);
        return fail_os(ENOMEM, "cannot keep the bucket's index");
    }
    *nodes = self;
    return 0;
}

void
nodes_free(struct nodes *self)
{
    if (!self)
        return;
    free(self->tags);
    free(self->nodes);
    free(self);
}

static bool
is_of(const struct tag *tag, const struct bucket_ref *ref)
{
    return memcmp(&tag->ref, ref, sizeof *ref) == 0;
}

/* Its tag, or the one to replace. */
static struct tag *
place_of(const struct nodes *self, const struct bucket_ref *ref)
{
    struct tag *set = self->tags + ref->checksum % self->sets * WAYS;
    struct tag *oldest = set;

    for (struct tag *tag = set; tag < set + WAYS; tag++) {
        if (is_of(tag, ref))
            return tag;
        oldest = tag->used_at < oldest->used_at ? tag : oldest;
    }
    return oldest;
}

const struct bucket_node *
nodes_get(struct nodes *self, const struct bucket_ref *ref)
{
    struct tag *tag = place_of(self, ref);

    if (!is_of(tag, ref))
        return NULL;
    tag->used_at = ++self->clock;
    return &self->nodes[tag - self->tags];
}

void
nodes_put(struct nodes *self, const struct bucket_ref *ref, const struct bucket_node *node)
{
    struct tag *tag = place_of(self, ref);

    *tag = (struct tag){*ref, ++self->clock};
    self->nodes[tag - self->tags] = *node;
}

int
nodes_find_page(struct nodes *self, const struct bucket_image *image, uint32_t page_bytes, uint64_t block,
                struct bucket_ref *ref)
{
    *ref = block < bucket_reach(image->depth) ? image->root : (struct bucket_ref){0};
    for (uint32_t depth = image->depth;; depth--) {
        int status = bucket_check_ref(ref, depth, page_bytes);

        if (status < 0 || depth == 0 || !ref->segment)
            return status;

        const struct bucket_node *node = nodes_get(self, ref);

        if (!node)
            return NODES_MISSING;
        *ref = node->refs[block / bucket_reach(depth - 1) % BUCKET_NODE_REFS];
    }
}
