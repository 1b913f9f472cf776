/* tickets.h: things that another node comes back for, by a number that is never used twice.
 * Threads: any; a ticket is held by one at a time. */
#ifndef API_RELAY_TICKETS_H
#define API_RELAY_TICKETS_H
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct ticket {
    void *thing;
    uint64_t number;
    bool is_held;
    int64_t used_us;
    struct ticket *next;
};

/* A zeroed one is empty. */
struct tickets {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct ticket *first;
};

/* `ticket` must last until it has been withdrawn. Returns its number, which is not 0. */
uint64_t tickets_issue(struct tickets *tickets, struct ticket *ticket, void *thing);

/* These two wait for whoever holds the ticket, and give its thing, or NULL if it is gone. */
void *tickets_hold(struct tickets *tickets, uint64_t number);
void *tickets_withdraw(struct tickets *tickets, uint64_t number);

void tickets_return(struct tickets *tickets, struct ticket *ticket);

/* Withdraws one that nobody has held since then, if there is one. */
void *tickets_withdraw_idle(struct tickets *tickets, int64_t since_us);
#endif
