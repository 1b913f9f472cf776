/* Two faults in how libnats 3.4.1 uses OpenSSL, for which it has no option or hook. The functions
 * here have OpenSSL's names, so the dynamic linker gives libnats these in place of OpenSSL's own.
 *
 * Its reader calls SSL_read while any publisher may be in SSL_write, but a connection's state is
 * for one thread at a time. Here they take turns. That holds nobody up, since a connection with a
 * write deadline has a socket that never blocks, and libnats waits for it between the calls.
 *
 * It makes its handshake on a socket that does block, so a server that fell silent just then would
 * keep it from trying any other for good. Here that has a time limit.
 */
#include <dlfcn.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "cluster/nats/connection.h"

/* No code of the program calls them, so link-time optimisation would drop them. */
#define EXPORTED __attribute__((used))

static struct {
    __typeof__(SSL_read) *read;
    __typeof__(SSL_write) *write;
    __typeof__(SSL_get_error) *get_error;
    __typeof__(SSL_do_handshake) *do_handshake;
    __typeof__(SSL_get_fd) *get_fd;
} openssl;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* a process has one connection */

/* Why this thread's last call failed. Asked afterwards, OpenSSL might answer for another's. */
static _Thread_local struct {
    const SSL *ssl;
    int reason;
} failure;

__attribute__((constructor)) static void find_openssl(void)
{
    openssl.read = dlsym(RTLD_NEXT, "SSL_read");
    openssl.write = dlsym(RTLD_NEXT, "SSL_write");
    openssl.get_error = dlsym(RTLD_NEXT, "SSL_get_error");
    openssl.do_handshake = dlsym(RTLD_NEXT, "SSL_do_handshake");
    openssl.get_fd = dlsym(RTLD_NEXT, "SSL_get_fd");
}

bool tls_is_guarded(void)
{
    return dlsym(RTLD_DEFAULT, "SSL_read") != openssl.read;
}

static void begin_turn(void)
{
    ERR_clear_error(); /* or an earlier error of this thread's is taken for this call's */
    pthread_mutex_lock(&turn);
}

static int end_turn(const SSL *ssl, int result)
{
    int cause = errno;
    failure.ssl = result > 0 ? NULL : ssl;
    if (failure.ssl)
        failure.reason = openssl.get_error(ssl, result);
    pthread_mutex_unlock(&turn);
    errno = cause;
    return result;
}

EXPORTED int SSL_read(SSL *ssl, void *buf, int num)
{
    begin_turn();
    return end_turn(ssl, openssl.read(ssl, buf, num));
}

EXPORTED int SSL_write(SSL *ssl, const void *buf, int num)
{
    begin_turn();
    return end_turn(ssl, openssl.write(ssl, buf, num));
}

EXPORTED int SSL_get_error(const SSL *s, int ret_code)
{
    bool is_known = failure.ssl == s;
    failure.ssl = NULL;
    return is_known ? failure.reason : openssl.get_error(s, ret_code);
}

EXPORTED int SSL_do_handshake(SSL *s)
{
    const struct timeval limit = {.tv_sec = CONNECT_MS / 1000};
    setsockopt(openssl.get_fd(s), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    return openssl.do_handshake(s);
}
