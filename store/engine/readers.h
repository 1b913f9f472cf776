/* readers.h: what the views of one shard's file pass on to each other: idle LMDB transactions, and
 * the directory of the file's newest version. Neither keeps the file from reusing its pages.
 * Threads: any.
 */
#ifndef STORE_ENGINE_READERS_H
#define STORE_ENGINE_READERS_H
#include <lmdb.h>
#include <pthread.h>

enum { READERS_MAX_IDLE = 8 };

/* Start with a zeroed one, but for its lock. */
struct readers {
    pthread_mutex_t lock;
    size_t version;  /* the newest that has been read, as LMDB numbers its commits */
    size_t descents; /* of that version's tree */
    struct shared_directory *shared; /* NULL until those have cost more than listing it would */
    size_t idle_count;
    MDB_txn *idle[READERS_MAX_IDLE];
};

/* One view's hold on the file. */
struct file_reading {
    MDB_txn *txn;
    struct directory *directory;     /* of what `txn` shows, or NULL */
    struct shared_directory *shared; /* which keeps it */
    size_t descents;                 /* for the view to count its seeks through `txn` */
};

/* Gives LMDB's result. End the reading even if this fails. */
int readers_begin(struct readers *readers, MDB_env *env, struct file_reading *reading);
void readers_end(struct readers *readers, MDB_dbi table, struct file_reading *reading);

/* Call it, with no reading open, before the environment is closed. */
void readers_clear(struct readers *readers);
#endif
