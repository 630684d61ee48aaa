/*
 * btree.c - a B+tree that several processes fill at once. Usage: btree DIR
 *
 * A search takes no lock above the leaf: it peeks at each inner node, and checks afterwards that the node
 * held still. A split changes three pages in one commit, so the tree is whole whenever a process dies,
 * with no log and no repair. Such a death wastes at most one new page. Locks are taken from the top down.
 */
#include <pinpool.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROOT = 0,       /* for ever; a page of zeros is an empty leaf */
    CAPACITY = 254, /* fills a 4kB page */
    WRITERS = 4,
    KEYS = 100000,
};

/* In an inner node the value is the child that holds this key and those up to the next entry's. */
struct entry {
    uint64_t key;
    uint64_t value;
};

struct node {
    uint32_t level; /* 0: a leaf */
    uint32_t count;
    pp_block right; /* the next node of this level; ROOT if there is none */
    uint64_t limit; /* keys from here on belong to `right` */
    struct entry entries[CAPACITY];
};

struct tree {
    pp_backend *backend;
    pp_file *file;
};

/* Exiting is safe anywhere: the pool undoes open edits and frees the locks. */
static void
must(int status)
{
    if (status >= 0)
        return;
    (void) fprintf(stderr, "btree: %s\n", pp_errmsg());
    _Exit(EXIT_FAILURE);
}

/* ---- Searching ---- */

/* How many entries have a key of at most `key`. Stays inside the page even if that is being changed. */
static uint32_t
rank(const struct node *node, uint64_t key)
{
    uint32_t low = 0;
    uint32_t high = *(const volatile uint32_t *) &node->count; /* read once, so that the check holds */

    if (high > CAPACITY)
        high = CAPACITY;
    while (low < high) {
        uint32_t middle = (low + high) / 2;

        if (node->entries[middle].key <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t
child_for(const struct node *node, uint64_t key)
{
    uint32_t position = rank(node, key);

    return node->entries[position ? position - 1 : 0].value;
}

/* The node of that level that held `key` a moment ago. */
static pp_block
descend(struct tree *tree, uint64_t key, uint32_t level)
{
    for (pp_block block = ROOT;;) {
        pp_view view;

        must(pp_peek(tree->file, block, &view));

        const struct node *node = view.data;
        uint32_t found = node->level;
        pp_block child = child_for(node, key);

        if (!pp_view_valid(&view))
            continue;
        if (found <= level)
            return block;
        if (found == level + 1)
            return child;
        block = child;
    }
}

/* Locks the node of that level that holds `key` now. */
static const struct node *
lock_node(struct tree *tree, uint64_t key, uint32_t level, unsigned lock, pp_page *page)
{
    for (;;) {
        must(pp_pin(tree->file, descend(tree, key, level), lock, page));

        const struct node *node = page->data;

        if (node->level == level && (node->right == ROOT || key < node->limit))
            return node;
        must(pp_release(page)); /* it was split on our way down */
    }
}

static bool
tree_get(struct tree *tree, uint64_t key, uint64_t *value)
{
    pp_page page;
    const struct node *leaf = lock_node(tree, key, 0, PP_SHARED, &page);
    uint32_t position = rank(leaf, key);
    bool found = position > 0 && leaf->entries[position - 1].key == key;

    if (found)
        *value = leaf->entries[position - 1].value;
    must(pp_release(&page));
    return found;
}

/* ---- Changing ---- */

static struct node *
edit_node(pp_page *page)
{
    void *bytes;

    must(pp_edit(page, 0, sizeof(struct node), &bytes));
    return bytes;
}

static struct node *
new_node(struct tree *tree, pp_page *page)
{
    pp_block block;

    must(pp_extend(tree->file, 1, &block));
    must(pp_pin(tree->file, block, PP_ZERO, page));
    return edit_node(page);
}

static void
node_put(struct node *node, struct entry entry)
{
    uint32_t position = rank(node, entry.key);
    struct entry *next = &node->entries[position];

    if (position > 0 && next[-1].key == entry.key) {
        next[-1] = entry;
        return;
    }
    memmove(next + 1, next, (node->count++ - position) * sizeof *next);
    *next = entry;
}

/* Moves the root's entries to a new only child, which can then be split like any other node. */
static void
deepen(struct tree *tree, pp_page *root_page)
{
    pp_page child_page;
    struct node *root = edit_node(root_page);

    *new_node(tree, &child_page) = *root;
    *root = (struct node){.level = root->level + 1, .count = 1, .entries = {{0, child_page.block}}};
    must(pp_commit(tree->backend));
    must(pp_release(&child_page));
}

static void
split(struct tree *tree, pp_page *parent_page, pp_page *left_page)
{
    pp_page right_page;
    struct node *right = new_node(tree, &right_page);
    struct node *left = edit_node(left_page);

    *right = *left;
    left->count /= 2;
    right->count -= left->count;
    memcpy(right->entries, &left->entries[left->count], right->count * sizeof(struct entry));
    left->right = right_page.block;
    left->limit = right->entries[0].key;
    node_put(edit_node(parent_page), (struct entry){left->limit, right_page.block});
    must(pp_commit(tree->backend));
    must(pp_release(&right_page));
}

/* Takes one step toward room in the leaf for `key`: at the lowest full node whose parent has room. */
static void
make_room(struct tree *tree, uint64_t key)
{
    pp_page parent = {0};
    pp_page child = {0};

    for (uint32_t level = 1;; level++) {
        const struct node *node = lock_node(tree, key, level, PP_EXCLUSIVE, &parent);

        if (node->count < CAPACITY) {
            must(pp_pin(tree->file, child_for(node, key), PP_EXCLUSIVE, &child));
            if (((const struct node *) child.data)->count == CAPACITY)
                split(tree, &parent, &child);
            break;
        }
        if (parent.block == ROOT) {
            deepen(tree, &parent);
            break;
        }
        must(pp_release(&parent));
    }
    must(pp_release(&child));
    must(pp_release(&parent));
}

static void
tree_put(struct tree *tree, uint64_t key, uint64_t value)
{
    pp_page page;

    while (lock_node(tree, key, 0, PP_EXCLUSIVE, &page)->count == CAPACITY) {
        if (page.block == ROOT)
            deepen(tree, &page);
        must(pp_release(&page));
        make_room(tree, key);
    }
    node_put(edit_node(&page), (struct entry){key, value});
    must(pp_commit(tree->backend));
    must(pp_release(&page));
}

static struct tree
tree_open(pp_backend *backend)
{
    struct tree tree = {.backend = backend};
    uint64_t bytes;
    pp_block root;

    must(pp_open(backend, "tree", PP_CREATE, &tree.file));
    must(pp_size(tree.file, &bytes));
    if (bytes == 0)
        must(pp_extend(tree.file, 1, &root)); /* whoever comes second only wastes a page */
    return tree;
}

/* ---- The demonstration ---- */

/* Distinct keys in a scattered order. */
static uint64_t
key_of(uint64_t number)
{
    return number * 0x9e3779b97f4a7c15U;
}

static int
fill(pp_backend *backend, int index, void *arg)
{
    struct tree tree = tree_open(backend);

    (void) arg;
    for (uint64_t number = (uint64_t) index; number < KEYS; number += WRITERS)
        tree_put(&tree, key_of(number), number);
    return EXIT_SUCCESS;
}

static int
look_up(pp_backend *backend, int index, void *arg)
{
    struct tree tree = tree_open(backend);
    uint64_t found = 0;
    uint64_t value;
    pp_page root;

    (void) index, (void) arg;
    for (uint64_t number = 0; number < KEYS; number++)
        found += tree_get(&tree, key_of(number), &value) && value == number;
    must(pp_pin(tree.file, ROOT, PP_SHARED, &root));
    printf("found %" PRIu64 " of %d keys in a tree of %" PRIu32 " levels\n", found, KEYS,
           ((const struct node *) root.data)->level + 1);
    must(pp_release(&root));
    return found == KEYS ? EXIT_SUCCESS : EXIT_FAILURE;
}

int
main(int argc, char **argv)
{
    /* Smaller than the tree, so pages come and go while it is searched. */
    const char *const settings[] = {"page_size=4kB", "shared_buffers=2MB", NULL};

    if (argc != 2) {
        (void) fprintf(stderr, "usage: btree DIR\n");
        return 2;
    }

    int failed = pp_run(argv[1], settings, WRITERS, fill, NULL);

    if (failed == 0) /* a new pool, so the tree comes from the disk */
        failed = pp_run(argv[1], settings, 1, look_up, NULL);
    must(failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
