#include "base/crash_guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
static struct sigaction unguarded[COUNT_OF(crashes)];
static _Thread_local sigjmp_buf *way_out;

static void on_crash(int number)
{
    if (way_out)
        siglongjmp(*way_out, 1);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &unguarded[i], NULL);
    raise(number);
}

static void install(void)
{
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash}, &unguarded[i]);
}

bool crash_guard_run(void (*run)(void *), void *context)
{
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    pthread_once(&installed, install);
    sigset_t wanted;
    sigset_t before;
    sigemptyset(&wanted);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaddset(&wanted, crashes[i]);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &before);

    sigjmp_buf here;
    sigjmp_buf *outer = way_out;
    volatile bool finished = false;
    if (!sigsetjmp(here, 0)) {
        way_out = &here;
        run(context);
        finished = true;
    }
    way_out = outer;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return finished;
}
