#include "store/engine/readers.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/engine/directory.h"

enum {
    BLOCKS_A_DESCENT = 4,       /* so many are listed in well under the time of one descent */
    LISTED_MAX_BLOCKS = 1 << 18 /* more would hold up the reader that lists them for too long */
};

struct listing {
    struct directory *directory;
    size_t references; /* under the lock */
};

/* Needs the lock. Returns the listing if it is now to be freed. */
static struct listing *let_go(struct listing *listing)
{
    return listing && !--listing->references ? listing : NULL;
}

static void listing_free(struct listing *listing)
{
    if (listing)
        directory_free(listing->directory);
    free(listing);
}

int readers_begin(struct readers *readers, MDB_env *env, struct file_reading *reading)
{
    *reading = (struct file_reading){0};
    struct listing *stale = NULL;
    pthread_mutex_lock(&readers->lock);
    MDB_txn *txn = readers->idle_count ? readers->idle[--readers->idle_count] : NULL;
    int result = txn ? mdb_txn_renew(txn) : mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (result == MDB_SUCCESS && mdb_txn_id(txn) != readers->version) {
        stale = let_go(readers->listing);
        readers->listing = NULL;
        readers->version = mdb_txn_id(txn);
        readers->descents = 0;
    }
    if (result == MDB_SUCCESS && readers->listing) {
        reading->listing = readers->listing;
        reading->listing->references++;
        reading->directory = reading->listing->directory;
    }
    pthread_mutex_unlock(&readers->lock);
    listing_free(stale);
    if (result == MDB_SUCCESS)
        reading->txn = txn;
    else
        mdb_txn_abort(txn);
    return result;
}

/* Gives the number of blocks to the one reading whose descents make them worth listing, else 0. */
static size_t count_descents(struct readers *readers, MDB_dbi table,
                             const struct file_reading *reading)
{
    MDB_stat tree;
    MDB_envinfo newest;
    size_t version = mdb_txn_id(reading->txn);
    if (mdb_stat(reading->txn, table, &tree) || tree.ms_entries > LISTED_MAX_BLOCKS ||
        mdb_env_info(mdb_txn_env(reading->txn), &newest) || newest.me_last_txnid != version)
        return 0;
    /* A reading that was alone, as a command's is, has nobody to list them for. */
    size_t enough = tree.ms_entries / BLOCKS_A_DESCENT + 2;
    size_t counted = MIN(reading->descents, enough / 2);
    pthread_mutex_lock(&readers->lock);
    bool is_due = false;
    if (readers->version == version) {
        is_due = readers->descents < enough && readers->descents + counted >= enough;
        readers->descents += counted;
    }
    pthread_mutex_unlock(&readers->lock);
    return is_due ? tree.ms_entries : 0;
}

static struct listing *list_if_due(struct readers *readers, MDB_dbi table,
                                   const struct file_reading *reading)
{
    size_t count = reading->descents ? count_descents(readers, table, reading) : 0;
    struct directory *directory = count ? directory_new(reading->txn, table, count) : NULL;
    if (!directory)
        return NULL;
    struct listing *listing = mem_alloc(sizeof *listing);
    *listing = (struct listing){directory, 1};
    return listing;
}

void readers_end(struct readers *readers, MDB_dbi table, struct file_reading *reading)
{
    MDB_txn *txn = reading->txn;
    if (!txn)
        return;
    size_t version = mdb_txn_id(txn);
    struct listing *listing =
        reading->listing ? reading->listing : list_if_due(readers, table, reading);
    mdb_txn_reset(txn);

    pthread_mutex_lock(&readers->lock);
    if (listing && !readers->listing && readers->version == version) {
        readers->listing = listing;
        listing->references++;
    }
    listing = let_go(listing);
    bool is_kept = readers->idle_count < READERS_MAX_IDLE;
    if (is_kept)
        readers->idle[readers->idle_count++] = txn;
    pthread_mutex_unlock(&readers->lock);
    if (!is_kept)
        mdb_txn_abort(txn);
    listing_free(listing);
}

void readers_clear(struct readers *readers)
{
    while (readers->idle_count)
        mdb_txn_abort(readers->idle[--readers->idle_count]);
    listing_free(let_go(readers->listing));
    readers->listing = NULL;
    readers->descents = 0;
}
