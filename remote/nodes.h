/* nodes.h - a bounded cache of the nodes of images, and the way through them to a page. It makes no request.
 */
#ifndef REMOTE_NODES_H
#define REMOTE_NODES_H

#include "remote/format.h"

enum {
    NODES_MISSING = 1
};

struct nodes;

/* Nodes never change, so one cache serves every base of a history. Memory is taken as it fills. */
int nodes_make(uint64_t most_bytes, struct nodes **nodes);
void nodes_free(struct nodes *self);

/* It lasts until the next nodes_put(). NULL if it is not there. */
const struct bucket_node *nodes_get(struct nodes *self, const struct bucket_ref *ref);
/* Copies one that has been decoded. */
void nodes_put(struct nodes *self, const struct bucket_ref *ref, const struct bucket_node *node);

/*
 * 0: *ref is that block's, and is empty if the block has only zeros. NODES_MISSING: *ref is the node to fetch
 * and put before the next try. Either has passed bucket_check_ref().
 */
int nodes_find_page(struct nodes *self, const struct bucket_image *image, uint32_t page_bytes, uint64_t block,
                    struct bucket_ref *ref);

#endif
