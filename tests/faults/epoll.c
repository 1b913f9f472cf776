/* Makes the main thread slow to take a socket out of an epoll set, so that a race with the thread
 * that waits on that set is all but sure to be run. */
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/faults/shim.h"

enum { LINGER_US = 100000 };

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
    if (op == EPOLL_CTL_DEL && gettid() == getpid())
        usleep(LINGER_US);
    return REAL(epoll_ctl)(epfd, op, fd, event);
}
