#include "store/engine/readers.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/engine/directory.h"

enum {
    BLOCKS_A_DESCENT = 4,       /* so many are listed in well under the time of one descent */
    LISTED_MAX_BLOCKS = 1 << 18 /* more would hold up the reader that lists them for too long */
};

struct shared_directory {
    struct directory *directory;
    size_t references; /* under the lock */
};

/* Needs the lock. Returns the directory if it is now to be freed. */
static struct shared_directory *let_go(struct shared_directory *shared)
{
    return shared && !--shared->references ? shared : NULL;
}

static void shared_free(struct shared_directory *shared)
{
    if (shared)
        directory_free(shared->directory);
    free(shared);
}

int readers_begin(struct readers *readers, MDB_env *env, struct file_reading *reading)
{
    *reading = (struct file_reading){0};
    struct shared_directory *stale = NULL;
    pthread_mutex_lock(&readers->lock);
    MDB_txn *txn = readers->idle_count ? readers->idle[--readers->idle_count] : NULL;
    int result = txn ? mdb_txn_renew(txn) : mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (result == MDB_SUCCESS && mdb_txn_id(txn) != readers->version) {
        stale = let_go(readers->shared);
        readers->shared = NULL;
        readers->version = mdb_txn_id(txn);
        readers->descents = 0;
    }
    if (result == MDB_SUCCESS && readers->shared) {
        reading->shared = readers->shared;
        reading->shared->references++;
        reading->directory = reading->shared->directory;
    }
    pthread_mutex_unlock(&readers->lock);
    shared_free(stale);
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

static struct shared_directory *list_if_due(struct readers *readers, MDB_dbi table,
                                            const struct file_reading *reading)
{
    size_t count = reading->descents ? count_descents(readers, table, reading) : 0;
    struct directory *directory = count ? directory_new(reading->txn, table, count) : NULL;
    if (!directory)
        return NULL;
    struct shared_directory *shared = mem_alloc(sizeof *shared);
    *shared = (struct shared_directory){directory, 1};
    return shared;
}

void readers_end(struct readers *readers, MDB_dbi table, struct file_reading *reading)
{
    MDB_txn *txn = reading->txn;
    if (!txn)
        return;
    size_t version = mdb_txn_id(txn);
    struct shared_directory *shared =
        reading->shared ? reading->shared : list_if_due(readers, table, reading);
    mdb_txn_reset(txn);

    pthread_mutex_lock(&readers->lock);
    if (shared && !readers->shared && readers->version == version) {
        readers->shared = shared;
        shared->references++;
    }
    shared = let_go(shared);
    bool is_kept = readers->idle_count < READERS_MAX_IDLE;
    if (is_kept)
        readers->idle[readers->idle_count++] = txn;
    pthread_mutex_unlock(&readers->lock);
    if (!is_kept)
        mdb_txn_abort(txn);
    shared_free(shared);
}

void readers_clear(struct readers *readers)
{
    while (readers->idle_count)
        mdb_txn_abort(readers->idle[--readers->idle_count]);
    shared_free(let_go(readers->shared));
    readers->shared = NULL;
    readers->descents = 0;
}
