/* address.h: where a request came from. An IPv4 address is mapped into IPv6, and one that is all
 * zeros stands for a caller who used no network. */
#ifndef API_ADDRESS_H
#define API_ADDRESS_H
#include <arpa/inet.h>

#include "api/dispatch.h"

enum { PROXIES_MAX = 16 };

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

struct in6_addr address_of_socket(const struct sockaddr *socket);
struct address_text address_text(const struct in6_addr *address);

/* False, leaving `address` alone, unless `text` is one in numbers, with spaces round it or not. */
MUST_CHECK bool address_read(struct bytes text, struct in6_addr *address);

/* A number above any author's, shared by the addresses that one subscriber can choose among: one
 * IPv4 address, or the first half of an IPv6 one. */
int64_t address_network(const struct in6_addr *address);

/* While the exchange's address is that of a trusted proxy, takes the one that the proxy has added
 * to X-Forwarded-For. Whatever the client itself put there is never reached. */
void address_follow_proxies(struct exchange *exchange);
#endif
