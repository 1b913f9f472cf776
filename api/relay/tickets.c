#include "api/relay/tickets.h"

#include "base/clock.h"
#include "store/vault.h"

uint64_t tickets_issue(struct tickets *tickets, struct ticket *ticket, void *thing)
{
    uint64_t number = vault_random_id() | 1;
    pthread_mutex_lock(&tickets->lock);
    *ticket = (struct ticket){thing, number, false, clock_steady_us(), tickets->first};
    tickets->first = ticket;
    pthread_mutex_unlock(&tickets->lock);
    return number;
}

/* Needs the lock. */
static struct ticket **await_link(struct tickets *tickets, uint64_t number)
{
    for (;; pthread_cond_wait(&tickets->returned, &tickets->lock)) {
        struct ticket **link = &tickets->first;
        while (*link && (*link)->number != number)
            link = &(*link)->next;
        if (!*link || !(*link)->is_held)
            return link;
    }
}

static void *unlink_and_unlock(struct tickets *tickets, struct ticket **link)
{
    struct ticket *ticket = *link;
    if (ticket)
        *link = ticket->next;
    pthread_mutex_unlock(&tickets->lock);
    return ticket ? ticket->thing : NULL;
}

void *tickets_hold(struct tickets *tickets, uint64_t number)
{
    pthread_mutex_lock(&tickets->lock);
    struct ticket *ticket = *await_link(tickets, number);
    if (ticket)
        ticket->is_held = true;
    pthread_mutex_unlock(&tickets->lock);
    return ticket ? ticket->thing : NULL;
}

void *tickets_withdraw(struct tickets *tickets, uint64_t number)
{
    pthread_mutex_lock(&tickets->lock);
    return unlink_and_unlock(tickets, await_link(tickets, number));
}

void tickets_return(struct tickets *tickets, struct ticket *ticket)
{
    pthread_mutex_lock(&tickets->lock);
    ticket->is_held = false;
    ticket->used_us = clock_steady_us();
    pthread_cond_broadcast(&tickets->returned);
    pthread_mutex_unlock(&tickets->lock);
}

void *tickets_withdraw_idle(struct tickets *tickets, int64_t since_us)
{
    pthread_mutex_lock(&tickets->lock);
    struct ticket **link = &tickets->first;
    while (*link && ((*link)->is_held || (*link)->used_us >= since_us))
        link = &(*link)->next;
    return unlink_and_unlock(tickets, link);
}
