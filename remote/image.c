/*
 * image.c - makes a file's next image from its last one. Only pages that differ are sent, with the nodes
 * above them; the rest of the tree is shared.
 */
#include "remote/publishing.h"

#include "storage/page_check.h"
#include "wal/plain_file.h"

#include <search.h>
#include <stdlib.h>

enum {
    SEGMENTS_AT_ONCE = 4,
    LONGEST_READ = 1 << 20,
    LEAVES_TOGETHER = 128
};

/* Leaves are held back and packed together, so that a reader gets many of them in one request. */
struct held_leaf {
    struct bucket_node node;
    struct bucket_ref *ref; /* in its parent, which is put only after it */
};

struct maker {
    struct publisher *publisher;
    struct image_job *job;
    const struct wal_file *described;
    struct plain_segment reader;
    char *buffer;
    uint64_t blocks;
    uint64_t cut_blocks; /* from here on, the last image no longer counts */
    bool uses_thin;
    const struct written_leaf **leaves; /* in order; those before `next_leaf` are done */
    size_t leaf_count, next_leaf;
    struct held_leaf *held;
    size_t held_count;
};

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot make a file's image");
}

/* ---- Segments ---- */

struct bucket_use *
uses_find(const struct bucket_uses *uses, uint64_t segment)
{
    return uses && uses->count > 0
               ? bsearch(&segment, uses->list, uses->count, sizeof *uses->list, bucket_compare_numbers)
               : NULL;
}

int
uses_append(struct bucket_uses *uses, const struct bucket_use *list, size_t count)
{
    if (count == 0)
        return 0;

    struct bucket_use *grown = reallocarray(uses->list, uses->count + count, sizeof *grown);

    if (!grown)
        return fail_for_memory();
    memcpy(grown + uses->count, list, count * sizeof *list);
    *uses = (struct bucket_uses){grown, uses->count + count};
    return 0;
}

static int
send_segment(struct publisher *self, uint64_t most_under_way)
{
    struct packer *packer = &self->packer;
    char *bytes = packer->bytes;
    int status = 0;

    packer->bytes = NULL;
    if (bytes && (status = outbox_send_segment(&self->outbox, packer->id, bytes, packer->used)) == 0)
        status = uses_append(&packer->sent, &(struct bucket_use){packer->id, 0, packer->used}, 1);
    while (status == 0 && self->outbox.segments > most_under_way)
        status = pump_awhile(self);
    return status;
}

int
image_send_all(struct publisher *self)
{
    return send_segment(self, 0);
}

static void
let_go(const struct maker *self, struct bucket_ref *ref)
{
    struct bucket_use *use = uses_find(&self->job->uses, ref->segment);

    if (use)
        use->used_bytes -= (uint32_t) min_u64(ref->bytes, use->used_bytes);
    *ref = (struct bucket_ref){0};
}

static int
pack(const struct maker *self, const void *bytes, uint32_t length, uint64_t checksum, struct bucket_ref *ref)
{
    struct packer *packer = &self->publisher->packer;
    struct bucket_uses *uses = &self->job->uses;
    int status = 0;

    if (packer->bytes && packer->used + length > BUCKET_LARGEST_SEGMENT)
        status = send_segment(self->publisher, SEGMENTS_AT_ONCE);
    if (status == 0 && !packer->bytes && (status = translate_new_id(self->publisher, &packer->id)) == 0) {
        packer->used = 0;
        status = (packer->bytes = malloc(BUCKET_LARGEST_SEGMENT)) ? 0 : fail_for_memory();
    }
    if (status == 0 && !uses_find(uses, packer->id))
        status = uses_append(uses, &(struct bucket_use){packer->id, 0, 0}, 1);
    if (status < 0)
        return status;
    memcpy(packer->bytes + packer->used, bytes, length);
    *ref = (struct bucket_ref){packer->id, packer->used, length, checksum};
    packer->used += length;
    uses_find(uses, packer->id)->used_bytes += length;
    return 0;
}

static bool
is_thin(const struct maker *self, const struct bucket_ref *ref)
{
    return self->uses_thin && uses_find(self->job->thin, ref->segment);
}

/* Makes the ref lead to these bytes, unless it does. */
static int
put(const struct maker *self, const void *bytes, uint32_t length, struct bucket_ref *ref)
{
    uint64_t checksum = bucket_checksum(self->publisher->bucket.head.seal.history, bytes, length);

    if (ref->bytes == length && ref->checksum == checksum && !is_thin(self, ref))
        return 0;
    let_go(self, ref);
    return length > 0 ? pack(self, bytes, length, checksum, ref) : 0;
}

void
image_finish(const struct publisher *self, struct image_job *job)
{
    size_t count = 0;

    for (size_t i = 0; i < job->uses.count; i++) {
        struct bucket_use use = job->uses.list[i];
        const struct bucket_use *sent = uses_find(&self->packer.sent, use.segment);

        if (sent)
            use.segment_bytes = sent->segment_bytes;
        if (use.used_bytes > 0)
            job->uses.list[count++] = use;
    }
    job->uses.count = count;
}

/* ---- Nodes ---- */

static int
get_node(const struct maker *self, const struct bucket_ref *ref, struct bucket_node *node)
{
    struct publisher *publisher = self->publisher;
    const struct bucket_node *cached = ref->segment ? nodes_get(publisher->nodes, ref) : NULL;

    if (!cached && ref->segment)
        return bucket_read_node(&publisher->bucket, ref, node);
    *node = cached ? *cached : (struct bucket_node){0};
    return 0;
}

static int
put_node(const struct maker *self, const struct bucket_node *node, struct bucket_ref *ref)
{
    uint32_t count = BUCKET_NODE_REFS;

    while (count > 0 && !node->refs[count - 1].segment)
        count--;

    int status = put(self, node, count * (uint32_t) sizeof *ref, ref);

    if (status == 0 && ref->segment)
        nodes_put(self->publisher->nodes, ref, node);
    return status;
}

static int
put_held_leaves(struct maker *self)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < self->held_count; i++)
        status = put_node(self, &self->held[i].node, self->held[i].ref);
    self->held_count = 0;
    return status;
}

static int
hold_leaf(struct maker *self, const struct bucket_node *node, struct bucket_ref *ref)
{
    self->held[self->held_count++] = (struct held_leaf){*node, ref};
    return self->held_count < LEAVES_TOGETHER ? 0 : put_held_leaves(self);
}

/* ---- Pages ---- */

/* The first that has a page from that block on, or NULL. Blocks are asked for in order. */
static const struct written_leaf *
written_from(struct maker *self, uint64_t block)
{
    while (self->next_leaf < self->leaf_count &&
           self->leaves[self->next_leaf]->first_block + BUCKET_NODE_REFS <= block)
        self->next_leaf++;
    return self->next_leaf < self->leaf_count ? self->leaves[self->next_leaf] : NULL;
}

static bool
must_read(struct maker *self, uint64_t block, const struct bucket_ref *ref)
{
    const struct written_leaf *leaf = written_from(self, block);

    return block < self->blocks && (self->job->reads_all || is_thin(self, ref) ||
                                    (leaf && leaf->first_block <= block &&
                                     (leaf->bits[block % BUCKET_NODE_REFS / 64] >> block % 64 & 1)));
}

/* What the disk lacks is zeros, or has been cut off by a truncate that the log will tell of. */
static int
read_pages(struct maker *self, uint64_t block, uint32_t count, struct bucket_ref *refs)
{
    uint32_t page_bytes = self->job->format.page_bytes;
    uint64_t start = block * page_bytes;
    size_t bytes = (size_t) count * page_bytes;
    ssize_t got = plain_segment_read(&self->reader, self->publisher->dir_fd, self->described, self->buffer,
                                     min_u64(bytes, self->job->bytes - start), start);
    int status = got < 0 ? (int) got : pump(self->publisher);

    if (status == 0)
        memset(self->buffer + got, 0, bytes - (size_t) got);
    for (uint32_t i = 0; status == 0 && i < count; i++) {
        const char *page = self->buffer + (size_t) i * page_bytes;

        status = put(self, page, page_is_all_zeros(page, page_bytes) ? 0 : page_bytes, &refs[i]);
    }
    return status;
}

static int
update_pages(struct maker *self, uint64_t first, struct bucket_ref refs[BUCKET_NODE_REFS])
{
    uint32_t page_bytes = self->job->format.page_bytes;
    int status = 0;

    for (uint32_t i = 0; i < BUCKET_NODE_REFS; i++)
        if (first + i >= self->cut_blocks && !must_read(self, first + i, &(struct bucket_ref){0}))
            let_go(self, &refs[i]);
    for (uint32_t i = 0, count; status == 0 && i < BUCKET_NODE_REFS; i += count + (count == 0)) {
        uint64_t most =
            min_u64(LONGEST_READ, plain_file_left_in_segment(self->described, (first + i) * page_bytes));

        for (count = 0; i + count < BUCKET_NODE_REFS && count < most / page_bytes &&
                        must_read(self, first + i + count, &refs[i + count]);)
            count++;
        if (count > 0)
            status = read_pages(self, first + i, count, refs + i);
    }
    return status;
}

/* ---- The tree ---- */

static bool
may_differ(struct maker *self, uint64_t first, uint64_t end, const struct bucket_ref *ref)
{
    const struct written_leaf *leaf = written_from(self, first);

    if (ref->segment && (self->uses_thin || self->job->reads_all || end > self->cut_blocks))
        return true;
    if (first >= self->blocks)
        return false;
    if (self->job->reads_all)
        return !plain_segment_is_hole(&self->reader, first * self->job->format.page_bytes,
                                      min_u64(end, self->blocks) * self->job->format.page_bytes);
    return leaf && leaf->first_block < end;
}

static int /* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree */
update(struct maker *self, uint32_t depth, uint64_t first, struct bucket_ref *ref)
{
    struct bucket_node node;

    if (!may_differ(self, first, first + bucket_reach(depth), ref))
        return 0;

    int status = get_node(self, ref, &node);

    if (status == 0 && depth == 1) {
        if ((status = update_pages(self, first, node.refs)) == 0)
            status = self->job->between_leaves(self->publisher);
        return status < 0 ? status : hold_leaf(self, &node, ref);
    }
    for (uint32_t i = 0; status == 0 && i < BUCKET_NODE_REFS; i++)
        status = update(self, depth - 1, first + i * bucket_reach(depth - 1), &node.refs[i]);
    return status < 0 || (status = put_held_leaves(self)) < 0 ? status : put_node(self, &node, ref);
}

/* The new nodes are not in the store yet. They are the first that update() asks for, so the cache has them.
 */
static int
deepen(struct maker *self)
{
    struct bucket_image *image = &self->job->image;
    int status = 0;

    for (; status == 0 && (image->depth == 0 || bucket_reach(image->depth) < self->blocks); image->depth++) {
        struct bucket_node node = {{image->root}};

        image->root = (struct bucket_ref){0};
        status = put_node(self, &node, &image->root);
    }
    return status;
}

static void
list_leaf(const void *node, VISIT visit, void *maker)
{
    struct maker *self = maker;

    if (visit == postorder || visit == leaf)
        self->leaves[self->leaf_count++] = *(const struct written_leaf *const *) node;
}

static bool
uses_thin(const struct image_job *job)
{
    for (size_t i = 0; i < job->uses.count; i++)
        if (uses_find(job->thin, job->uses.list[i].segment))
            return true;
    return false;
}

bool
image_is_due(const struct image_job *job)
{
    return job->reads_all || job->changes.leaf_count > 0 || job->changes.cut_to != NOT_CUT || uses_thin(job);
}

int
image_make(struct publisher *self, struct image_job *job, const struct wal_file *described, int fd)
{
    uint32_t page_bytes = job->format.page_bytes;
    uint64_t cut_to = job->reads_all ? job->bytes : job->changes.cut_to;
    struct maker maker = {self,
                          job,
                          described,
                          {described, 0, fd, false},
                          malloc(LONGEST_READ),
                          divide_up(job->bytes, page_bytes),
                          cut_to == NOT_CUT ? UINT64_MAX : divide_up(cut_to, page_bytes),
                          uses_thin(job),
                          .leaves = calloc(job->changes.leaf_count + 1, sizeof(void *)),
                          .held = malloc(LEAVES_TOGETHER * sizeof *maker.held)};
    int status = maker.buffer && maker.leaves && maker.held ? deepen(&maker) : fail_for_memory();

    if (status == 0) {
        twalk_r(job->changes.leaves, list_leaf, &maker);
        status = update(&maker, job->image.depth, 0, &job->image.root);
    }
    if (status == 0)
        status = put_held_leaves(&maker);
    plain_segment_close(&maker.reader);
    free(maker.held);
    free(maker.buffer);
    free(maker.leaves);
    return status;
}
