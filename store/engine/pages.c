#include "store/engine/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "store/engine/shard.h"

/* LMDB 0.9's layout, which lmdb.h does not give. It is in the machine's own sizes and order. */
enum { PAGE_BRANCH = 1, PAGE_LEAF = 2, PAGE_OVERFLOW = 4, NODE_OVERFLOWS = 1 };
enum { META_PAGES = 2, DEPTH_LIMIT = 32, KEY_LIMIT_BYTES = 511, TREE_FLAGS = 0xff };
enum { PAGE_LEAST_BYTES = 4096, PAGE_MOST_BYTES = 32768 };
#define NO_PAGE SIZE_MAX
#define PAGE_LIMIT ((size_t)1 << 30) /* which is 4 TiB at the least */

struct page_header {
    size_t number;
    uint16_t unused, kind;
    union {
        struct {
            uint16_t offsets_end, nodes_start;
        };
        uint32_t overflow_pages;
    };
};

/* Its key follows, and in a leaf its value, or the number of the page where that starts. */
struct node_header {
    uint32_t size; /* of the value; in a branch, this and `flags` are the child's number */
    uint16_t flags, key_bytes;
};

struct tree {
    uint32_t page_bytes; /* in the free list's only */
    uint16_t flags, depth;
    size_t branch_pages, leaf_pages, overflow_pages, entries, root;
};

struct meta_page {
    struct page_header header;
    uint32_t magic, format;
    size_t address, map_bytes;
    struct tree free_list, blocks;
    size_t last_page, version;
};

enum claimant { BY_NOBODY, BY_BLOCKS, BY_FREE_LIST };

struct page_walk {
    const struct shard *shard;
    int fd;
    size_t page_bytes, file_pages, last_page;
    enum page_use use;
    uint8_t *claims;       /* for each page */
    bool has_double_claim; /* a page of the blocks is said to be free */
    struct error *err;
    enum status status; /* of reading the file */

    enum claimant claimant; /* whose tree is being walked */
    size_t entries;
    uint8_t last_key[KEY_LIMIT_BYTES];
    size_t last_key_bytes;
    bool may_repeat; /* that key was a branch's */
};

static bool read_at(struct page_walk *walk, size_t page, size_t offset, void *out, size_t size)
{
    if (page >= walk->file_pages || offset + size > (walk->file_pages - page) * walk->page_bytes)
        return false;
    walk->status = file_read_at(walk->fd, out, size, (off_t)(page * walk->page_bytes + offset),
                                walk->shard->name, walk->err);
    return walk->status == ST_OK;
}

static bool claim(struct page_walk *walk, size_t first, size_t count)
{
    if (first < META_PAGES || first > walk->last_page || count > walk->last_page + 1 - first)
        return false;
    for (uint8_t *page = walk->claims + first; count--; page++) {
        walk->has_double_claim |= *page == BY_BLOCKS;
        if (*page != BY_NOBODY)
            return false;
        *page = (uint8_t)walk->claimant;
    }
    return true;
}

/* The free list's keys are numbers. */
static bool keeps_order(struct page_walk *walk, struct bytes key, bool is_of_branch)
{
    uint8_t sortable[sizeof(size_t)];
    if (walk->claimant == BY_FREE_LIST) {
        size_t number;
        if (key.len != sizeof number)
            return false;
        memcpy(&number, key.data, sizeof number);
        be_put(sortable, number, sizeof sortable);
        key = bytes_at(sortable, sizeof sortable);
    }
    int order = bytes_compare(key, bytes_at(walk->last_key, walk->last_key_bytes));
    if (key.len > KEY_LIMIT_BYTES || order < !walk->may_repeat)
        return false;
    bytes_put(walk->last_key, key);
    walk->last_key_bytes = key.len;
    walk->may_repeat = is_of_branch;
    return true;
}

/* A count, and then that many pages' numbers. */
static bool claim_free_pages(struct page_walk *walk, struct bytes list)
{
    size_t count = 0;
    struct decoder in = decoder_of(list);
    decode_into(&in, &count, sizeof count);
    bool is_sound = !in.failed && count <= in.left / sizeof count;
    for (size_t page = 0; is_sound && count--;) {
        decode_into(&in, &page, sizeof page);
        is_sound = claim(walk, page, 1);
    }
    return is_sound;
}

static bool walk_overflow(struct page_walk *walk, size_t first, size_t size)
{
    struct page_header header;
    size_t pages = howmany(sizeof header + size, walk->page_bytes);
    if (first >= walk->file_pages || pages > walk->file_pages - first)
        return false;
    if (walk->claimant == BY_BLOCKS && walk->use != PAGES_TO_CHECK)
        return claim(walk, first, pages);
    if (!read_at(walk, first, 0, &header, sizeof header) || header.number != first ||
        header.kind != PAGE_OVERFLOW || header.overflow_pages < pages ||
        !claim(walk, first, header.overflow_pages))
        return false;
    uint8_t *value = mem_alloc(size + 1);
    bool is_sound = read_at(walk, first, sizeof header, value, size) &&
                    (walk->claimant == BY_BLOCKS || claim_free_pages(walk, bytes_at(value, size)));
    free(value);
    return is_sound;
}

static bool is_needed(const struct page_walk *walk, struct bytes key)
{
    return walk->use != PAGES_TO_OPEN || bytes_compare(key, SHARD_DICTIONARY_KEY) <= 0;
}

static bool walk_value(struct page_walk *walk, const struct node_header *node, struct bytes key,
                       struct decoder *in)
{
    walk->entries++;
    if (node->flags == NODE_OVERFLOWS) {
        size_t first = 0;
        decode_into(in, &first, sizeof first);
        return !in->failed && (!is_needed(walk, key) || walk_overflow(walk, first, node->size));
    }
    struct bytes value = decode_bytes(in, node->size);
    return !node->flags && !in->failed &&
           (walk->claimant == BY_BLOCKS || claim_free_pages(walk, value));
}

static bool walk_page(struct page_walk *walk, size_t number, unsigned depth);

/* Nodes take an even number of bytes each, and fill the end of their page. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than DEPTH_LIMIT */
static bool walk_nodes(struct page_walk *walk, struct bytes page, const struct page_header *header,
                       unsigned depth)
{
    size_t filled = header->nodes_start;
    for (size_t at = sizeof *header; at < header->offsets_end; at += sizeof(uint16_t)) {
        uint16_t offset;
        memcpy(&offset, page.data + at, sizeof offset);
        if (offset < header->nodes_start || offset >= page.len || offset % 2)
            return false;
        struct decoder in = decoder_of(bytes_skip(page, offset));
        struct node_header node = {0};
        decode_into(&in, &node, sizeof node);
        struct bytes key = decode_bytes(&in, node.key_bytes);
        bool is_branch = depth > 1;
        bool is_keyless = is_branch && at == sizeof *header;
        if (in.failed || !(is_keyless || keeps_order(walk, key, is_branch)))
            return false;
        size_t child = (size_t)node.flags << 32 | node.size;
        if (is_branch ? (is_keyless || is_needed(walk, key)) && !walk_page(walk, child, depth - 1)
                      : !walk_value(walk, &node, key, &in))
            return false;
        filled += roundup(page.len - offset - in.left, 2);
    }
    return filled == page.len;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool walk_page(struct page_walk *walk, size_t number, unsigned depth)
{
    uint8_t *page = mem_alloc(walk->page_bytes);
    struct page_header header;
    bool is_sound = claim(walk, number, 1) && read_at(walk, number, 0, page, walk->page_bytes);
    if (is_sound) {
        memcpy(&header, page, sizeof header);
        is_sound =
            header.number == number && header.kind == (depth > 1 ? PAGE_BRANCH : PAGE_LEAF) &&
            header.offsets_end > sizeof header && header.offsets_end % 2 == 0 &&
            header.offsets_end <= header.nodes_start && header.nodes_start <= walk->page_bytes &&
            walk_nodes(walk, bytes_at(page, walk->page_bytes), &header, depth);
    }
    free(page);
    return is_sound;
}

static bool walk_tree(struct page_walk *walk, const struct tree *tree, enum claimant claimant)
{
    walk->claimant = claimant;
    walk->entries = walk->last_key_bytes = 0;
    walk->may_repeat = false;
    if ((tree->flags & TREE_FLAGS) != (claimant == BY_FREE_LIST ? MDB_INTEGERKEY : 0))
        return false;
    if (tree->root == NO_PAGE)
        return claimant == BY_FREE_LIST && !tree->depth;
    return tree->depth && tree->depth <= DEPTH_LIMIT && walk_page(walk, tree->root, tree->depth) &&
           (walk->use == PAGES_TO_OPEN || walk->entries == tree->entries);
}

static enum page_verdict judge(struct page_walk *walk, const struct meta_page *meta, size_t version)
{
    if (meta->version != version || meta->last_page >= PAGE_LIMIT)
        return PAGES_UNREADABLE;
    walk->last_page = meta->last_page;
    walk->claims = mem_zeroed(meta->last_page + 1, 1);
    enum page_verdict verdict = PAGES_UNREADABLE;
    if (walk_tree(walk, &meta->blocks, BY_BLOCKS))
        verdict = walk->use == PAGES_TO_OPEN || walk_tree(walk, &meta->free_list, BY_FREE_LIST)
                      ? PAGES_SOUND
                      : PAGES_UNWRITABLE;
    free(walk->claims);
    return walk->has_double_claim ? PAGES_UNREADABLE : verdict;
}

/* `txn` keeps its version's pages as they are, but for the meta page, which the commit after next
 * writes over. Gives PAGES_UNSEEN if that may have begun. */
static enum page_verdict judge_version(struct page_walk *walk, MDB_txn *txn)
{
    MDB_env *env = mdb_txn_env(txn);
    size_t version = mdb_txn_id(txn);
    struct stat file;
    if (fstat(walk->fd, &file) != 0) {
        walk->status = error_from_errno(walk->err, errno, "could not read %s", walk->shard->name);
        return PAGES_UNSEEN;
    }
    walk->file_pages = (size_t)file.st_size / walk->page_bytes;
    struct meta_page meta;
    if (!read_at(walk, version % META_PAGES, 0, &meta, sizeof meta))
        return PAGES_UNREADABLE;
    MDB_txn *newest = NULL;
    walk->status =
        shard_error(walk->shard, mdb_txn_begin(env, NULL, MDB_RDONLY, &newest), walk->err);
    bool is_current = walk->status == ST_OK && mdb_txn_id(newest) == version;
    mdb_txn_abort(newest);
    return is_current ? judge(walk, &meta, version) : PAGES_UNSEEN;
}

static enum status look(const struct shard *shard, enum page_use use, enum page_verdict *verdict,
                        struct error *err)
{
    MDB_stat sizes;
    mdb_env_stat(shard->env, &sizes);
    struct page_walk walk = {.shard = shard, .page_bytes = sizes.ms_psize, .use = use, .err = err};
    mdb_env_get_fd(shard->env, &walk.fd);
    *verdict = PAGES_UNSEEN;
    while (walk.status == ST_OK && *verdict == PAGES_UNSEEN) {
        MDB_txn *txn = NULL;
        walk.status = shard_error(shard, mdb_txn_begin(shard->env, NULL, MDB_RDONLY, &txn), err);
        if (walk.status == ST_OK)
            *verdict = judge_version(&walk, txn);
        mdb_txn_abort(txn);
    }
    return walk.status;
}

OUT_OF_LINE enum status pages_verify(struct shard *shard, enum page_use use, struct error *err)
{
    enum page_verdict verdict = shard->pages;
    if (use == PAGES_TO_OPEN || use == PAGES_TO_CHECK || verdict == PAGES_UNSEEN) {
        if (look(shard, use, &verdict, err) != ST_OK)
            return err->status;
        if (use != PAGES_TO_OPEN)
            shard->pages = verdict;
    }
    if (verdict == PAGES_SOUND || (verdict == PAGES_UNWRITABLE && use == PAGES_TO_READ))
        return ST_OK;
    return shard_damaged(
        shard, verdict == PAGES_UNWRITABLE ? "the list of free pages" : "the page structure", err);
}

/* LMDB divides by the page size, and reading a mapped page past the file's end kills a process. */
static enum status judge_header(const struct shard *shard, int fd, size_t file_bytes,
                                struct error *err)
{
    struct meta_page metas[META_PAGES];
    if (file_read_at(fd, metas, sizeof *metas, 0, shard->name, err) != ST_OK)
        return err->status;
    size_t page_bytes = metas->free_list.page_bytes;
    if (page_bytes < PAGE_LEAST_BYTES || page_bytes > PAGE_MOST_BYTES || !powerof2(page_bytes))
        return shard_damaged(shard, "the page structure", err);
    if (file_read_at(fd, metas + 1, sizeof *metas, (off_t)page_bytes, shard->name, err) != ST_OK)
        return err->status;
    const struct meta_page *newest = &metas[metas[0].version < metas[1].version];
    if (newest->free_list.page_bytes != page_bytes || newest->last_page >= PAGE_LIMIT)
        return shard_damaged(shard, "the page structure", err);
    const struct tree *tree = &newest->blocks;
    if (file_bytes / page_bytes <
        META_PAGES + tree->branch_pages + tree->leaf_pages + tree->overflow_pages)
        return error_set(err, ST_DAMAGED, "%s is cut short", shard->name);
    return ST_OK;
}

enum status pages_verify_header(const struct shard *shard, struct error *err)
{
    struct stat file;
    if (stat(shard->path, &file) != 0 || !file.st_size) {
        error_set(err, ST_DAMAGED, "%s is missing or empty", shard->path);
        return error_hint(err, "Put it back, or restore the store from a backup.");
    }
    int fd = open(shard->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", shard->name);
    enum status st = judge_header(shard, fd, (size_t)file.st_size, err);
    close(fd);
    return st;
}
