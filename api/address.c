#include "api/address.h"

#include <stdio.h>
#include <strings.h>

static struct in6_addr mapped(struct in_addr ipv4)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(UINT16_MAX), ipv4.s_addr}};
}

struct in6_addr address_of_socket(const struct sockaddr *socket)
{
    if (socket->sa_family == AF_INET)
        return mapped(((const struct sockaddr_in *)socket)->sin_addr);
    return socket->sa_family == AF_INET6 ? ((const struct sockaddr_in6 *)socket)->sin6_addr
                                         : in6addr_any;
}

struct address_text address_text(const struct in6_addr *address)
{
    struct address_text out;
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr32[3], out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address, out.text, sizeof out.text);
    return out;
}

bool address_read(struct bytes text, struct in6_addr *address)
{
    char copy[2 * INET6_ADDRSTRLEN];
    struct in_addr ipv4;
    snprintf(copy, sizeof copy, "%.*s", BYTES_ARGS(text));
    char *word = copy + strspn(copy, " \t");
    size_t len = strcspn(word, " \t");
    if (text.len >= sizeof copy || word[len + strspn(word + len, " \t")])
        return false;
    word[len] = '\0';
    if (inet_pton(AF_INET, word, &ipv4) != 1)
        return inet_pton(AF_INET6, word, address) == 1;
    *address = mapped(ipv4);
    return true;
}

int64_t address_network(const struct in6_addr *address)
{
    size_t len = IN6_IS_ADDR_V4MAPPED(address) ? sizeof *address : sizeof *address / 2;
    return (int64_t)(bytes_hash(bytes_at(address, len), 0) >> 2) | INT64_C(1) << 62;
}

static bool is_from_proxy(const struct exchange *exchange)
{
    const struct api *api = exchange->request.api;
    for (size_t i = 0; i < api->proxy_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&api->proxies[i], &exchange->address))
            return true;
    return false;
}

void address_follow_proxies(struct exchange *exchange)
{
    for (size_t i = exchange->header_count; i-- && is_from_proxy(exchange);) {
        if (strcasecmp(exchange->headers[i].name, "X-Forwarded-For") != 0)
            continue;
        struct bytes list = bytes_of(exchange->headers[i].value);
        while (list.len && is_from_proxy(exchange)) {
            const uint8_t *comma = memrchr(list.data, ',', list.len);
            size_t before = comma ? (size_t)(comma - list.data) : 0;
            if (!address_read(bytes_skip(list, comma ? before + 1 : 0), &exchange->address))
                return;
            list.len = before;
        }
    }
}
