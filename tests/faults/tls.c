/* Stops the program if two threads are in OpenSSL's reads and writes at once, which a sanitizer
 * cannot see. It takes the program to have one connection. */
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/faults/shim.h"

enum { LINGER_US = 200 }; /* so that a race is all but sure to be run */

static atomic_int inside;

static void come_in(void)
{
    if (inside++) {
        fputs("two threads are using one TLS connection\n", stderr);
        abort();
    }
    usleep(LINGER_US);
}

static int go_out(int result)
{
    inside--;
    return result;
}

int SSL_read(SSL *ssl, void *buf, int num)
{
    come_in();
    return go_out(REAL(SSL_read)(ssl, buf, num));
}

int SSL_write(SSL *ssl, const void *buf, int num)
{
    come_in();
    return go_out(REAL(SSL_write)(ssl, buf, num));
}
