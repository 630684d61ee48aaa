/*
 * btree.h - a B+tree of 100-byte records, for many processes at once. Include it; there is nothing to link.
 *
 * Call btree_get, btree_edit and btree_put between pp_begin and pp_commit. They return 0 or a negative errno;
 * after -EDEADLK, roll back and try again. Transactions made of them are serializable, and the tree is whole
 * whenever a process dies or the power fails, with no repair. A commit is durable once pp_await says so.
 *
 * A search takes no lock above the leaf: it peeks at each inner node, and checks afterwards that the node
 * held still. The transaction keeps only the leaf, whose lock also covers the keys that are not there. A
 * split is part of the transaction that needs it. Nodes are never merged, so a node's lowest key never
 * changes.
 */
#ifndef EXAMPLES_BTREE_H
#define EXAMPLES_BTREE_H

#include <pinpool.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    BTREE_RECORD_BYTES = 100,
    BTREE_ROOT = 0 /* for ever; a page of zeros is an empty leaf */
};

/*
 * A page. The keys lie together, so that a search touches few cache lines. After the room for them come their
 * values: in a leaf the records, and above it the blocks of the children.
 */
struct btree_node {
    uint32_t level; /* 0: a leaf */
    uint32_t count;
    uint64_t limit; /* keys from here on have gone to other nodes; 0 if none have */
    uint64_t keys[];
};

struct btree_shape {
    uint32_t capacity;
    size_t value_bytes;
};

struct btree {
    pp_file *file;
    size_t page_bytes;
    struct btree_shape leaf, inner;
};

static inline struct btree_shape
btree_shape_for(size_t page_bytes, size_t value_bytes)
{
    size_t capacity = (page_bytes - sizeof(struct btree_node)) / (sizeof(uint64_t) + value_bytes);

    return (struct btree_shape){(uint32_t) capacity, value_bytes};
}

static inline struct btree_shape
btree_shape_of(const struct btree *tree, const struct btree_node *node)
{
    return node->level ? tree->inner : tree->leaf;
}

/* These two are offsets in the page. */
static inline size_t
btree_key_at(uint32_t position)
{
    return sizeof(struct btree_node) + position * sizeof(uint64_t);
}

static inline size_t
btree_value_at(struct btree_shape shape, uint32_t position)
{
    return btree_key_at(shape.capacity) + position * shape.value_bytes;
}

/* ---- Searching ---- */

/* How many keys are at most `key`. Stays inside the page even if that is being changed. */
static inline uint32_t
btree_rank(const struct btree_node *node, struct btree_shape shape, uint64_t key)
{
    uint32_t left = *(const volatile uint32_t *) &node->count; /* read once, so that the check holds */
    uint32_t low = 0;

    if (left == 0 || left > shape.capacity)
        return 0;
    for (; left > 1; left -= left / 2)
        low += node->keys[low + left / 2] <= key ? left / 2 : 0;
    return low + (node->keys[low] <= key);
}

/* Finds the node of that level that had `key` a moment ago. */
static inline int
btree_descend(const struct btree *tree, uint64_t key, uint32_t level, pp_block *block)
{
    for (*block = BTREE_ROOT;;) {
        pp_view view;
        pp_block child;
        int status = pp_peek(tree->file, *block, &view);

        if (status < 0)
            return status;

        const struct btree_node *node = view.data;
        uint32_t found = node->level;
        uint32_t rank = btree_rank(node, tree->inner, key);

        memcpy(&child, (const char *) node + btree_value_at(tree->inner, rank ? rank - 1 : 0), sizeof child);
        if (!pp_view_valid(&view))
            continue;
        if (found > level)
            *block = child;
        if (found <= level + 1)
            return 0;
    }
}

/* Locks the node of that level that has `key` now, until the transaction ends. */
static inline int
btree_hold(const struct btree *tree, uint64_t key, uint32_t level, unsigned mode, pp_page *page)
{
    for (;;) {
        pp_block block;
        int status = btree_descend(tree, key, level, &block);

        *page = (pp_page){0};
        if (status < 0 || (status = pp_pin(tree->file, block, mode | PP_HOLD, page)) < 0)
            return status;

        const struct btree_node *node = page->data;

        if (node->level == level && (node->limit == 0 || key < node->limit))
            return 0;
        pp_release(page); /* it was split on our way down */
    }
}

/* Holds the leaf, and finds the record's offset in it. The caller releases the page, also after a failure. */
static inline int
btree_find(const struct btree *tree, uint64_t key, unsigned mode, pp_page *page, size_t *offset)
{
    int status = btree_hold(tree, key, 0, mode, page);

    if (status < 0)
        return status;

    const struct btree_node *leaf = page->data;
    uint32_t rank = btree_rank(leaf, tree->leaf, key);

    if (rank == 0 || leaf->keys[rank - 1] != key)
        return -ENOENT;
    *offset = btree_value_at(tree->leaf, rank - 1);
    return 0;
}

/* Copies the record out. -ENOENT if there is none. */
static inline int
btree_get(const struct btree *tree, uint64_t key, void *record)
{
    pp_page page;
    size_t at = 0;
    int status = btree_find(tree, key, PP_SHARED, &page, &at);

    if (status == 0)
        memcpy(record, (const char *) page.data + at, BTREE_RECORD_BYTES);
    pp_release(&page);
    return status;
}

/*
 * Points *bytes at part of the record, to read and change in place until the transaction ends or calls
 * btree_put. The address is not aligned. -ENOENT if there is no such record.
 */
static inline int
btree_edit(const struct btree *tree, uint64_t key, size_t offset, size_t length, void **bytes)
{
    if (offset > BTREE_RECORD_BYTES || length > BTREE_RECORD_BYTES - offset)
        return -EINVAL;

    pp_page page;
    size_t at = 0;
    int status = btree_find(tree, key, PP_EXCLUSIVE, &page, &at);

    if (status == 0)
        status = pp_edit(&page, at + offset, length, bytes);
    pp_release(&page);
    return status;
}

/* ---- Inserting ---- */

/* Puts `length` bytes at `offset`, and moves up the `behind` bytes that were there. */
static inline int
btree_splice(pp_page *page, size_t offset, const void *from, size_t length, size_t behind)
{
    void *bytes;
    int status = pp_edit(page, offset, length + behind, &bytes);

    if (status == 0) {
        memmove((char *) bytes + length, bytes, behind);
        memcpy(bytes, from, length);
    }
    return status;
}

/* The node has room, and does not have the key. */
static inline int
btree_add(const struct btree *tree, pp_page *page, uint64_t key, const void *value)
{
    const struct btree_node *node = page->data;
    struct btree_shape shape = btree_shape_of(tree, node);
    uint32_t rank = btree_rank(node, shape, key);
    size_t later = node->count - rank;
    struct btree_node header = {node->level, node->count + 1, node->limit};
    int status = btree_splice(page, btree_key_at(rank), &key, sizeof key, later * sizeof key);

    if (status == 0)
        status = btree_splice(page, btree_value_at(shape, rank), value, shape.value_bytes,
                              later * shape.value_bytes);
    return status < 0 ? status : btree_splice(page, 0, &header, sizeof header, 0);
}

/* Appends a new node to the file, with this one's entries from `first` on. */
static inline int
btree_copy_node(const struct btree *tree, const struct btree_node *node, uint32_t first, pp_block *block)
{
    struct btree_shape shape = btree_shape_of(tree, node);
    struct btree_node *copy = calloc(1, tree->page_bytes);
    uint64_t offset;

    if (!copy)
        return -ENOMEM;
    *copy = (struct btree_node){node->level, node->count - first, node->limit};
    memcpy(copy->keys, node->keys + first, copy->count * sizeof *copy->keys);
    memcpy((char *) copy + btree_value_at(shape, 0), (const char *) node + btree_value_at(shape, first),
           copy->count * shape.value_bytes);

    int status = pp_append(tree->file, copy, tree->page_bytes, &offset);

    free(copy);
    *block = offset / tree->page_bytes;
    return status;
}

/* Moves the root's entries to a new only child, which can then be split like any other node. */
static inline int
btree_deepen(const struct btree *tree, pp_page *page)
{
    const struct btree_node *root = page->data;
    struct btree_node header = {.level = root->level + 1};
    pp_block child;
    int status = btree_copy_node(tree, root, 0, &child);

    if (status == 0)
        status = btree_splice(page, 0, &header, sizeof header, 0);
    return status < 0 ? status : btree_add(tree, page, 0, &child);
}

static inline int
btree_split(const struct btree *tree, pp_page *parent, pp_page *page)
{
    const struct btree_node *node = page->data;
    struct btree_node header = {node->level, node->count / 2, node->keys[node->count / 2]};
    pp_block right;
    int status = btree_copy_node(tree, node, header.count, &right);

    if (status == 0)
        status = btree_splice(page, 0, &header, sizeof header, 0);
    return status < 0 ? status : btree_add(tree, parent, header.limit, &right);
}

static inline bool
btree_is_full(const struct btree *tree, const struct btree_node *node)
{
    return node->count == btree_shape_of(tree, node).capacity;
}

/* One step toward room in the full leaf for `key`: splits the lowest node on its path whose parent has room.
 */
static inline int
btree_make_room(const struct btree *tree, uint64_t key, pp_page *page)
{
    for (uint32_t level = 1; page->block != BTREE_ROOT; level++) {
        pp_page child = *page;
        int status = btree_hold(tree, key, level, PP_EXCLUSIVE, page);
        bool go_up = status == 0 && btree_is_full(tree, page->data);

        if (status == 0 && !go_up)
            status = btree_split(tree, page, &child);
        pp_release(&child);
        if (!go_up)
            return status;
    }
    return btree_deepen(tree, page);
}

/* Adds the record, or replaces it. After a failure the transaction must be rolled back. */
static inline int
btree_put(const struct btree *tree, uint64_t key, const void *record)
{
    for (;;) {
        pp_page page;
        size_t at = 0;
        int status = btree_find(tree, key, PP_EXCLUSIVE, &page, &at);
        bool is_new = status == -ENOENT && page.data;
        bool needs_room = is_new && btree_is_full(tree, page.data);

        if (status == 0)
            status = btree_splice(&page, at, record, BTREE_RECORD_BYTES, 0);
        else if (is_new)
            status = needs_room ? btree_make_room(tree, key, &page) : btree_add(tree, &page, key, record);
        pp_release(&page);
        if (status < 0 || !needs_room)
            return status;
    }
}

/* Outside a transaction. `flags` are pp_open's. A tree must always be used with the same page_size. */
static inline int
btree_open(pp_backend *backend, const char *path, unsigned flags, struct btree *tree)
{
    uint64_t bytes;

    tree->page_bytes = pp_page_size(backend);
    tree->leaf = btree_shape_for(tree->page_bytes, BTREE_RECORD_BYTES);
    tree->inner = btree_shape_for(tree->page_bytes, sizeof(pp_block));

    int status = pp_open(backend, path, flags | PP_LOGGED, &tree->file);

    if (status == 0 && (status = pp_size(tree->file, &bytes)) == 0 && bytes == 0)
        status = pp_extend(tree->file, 1, NULL); /* whoever comes second only wastes a page */
    return status;
}

#endif
