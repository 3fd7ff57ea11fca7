#include "os/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>
#include <unistd.h>

enum { ANY_PORT = 9 };

bool address_is_for_others(const char *address)
{
    struct in_addr number;
    return inet_pton(AF_INET, address, &number) == 1 &&
           ntohl(number.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

static const char *name_of_interface(struct arena *arena, struct in_addr address)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return NULL;
    const char *name = NULL;
    for (const struct ifaddrs *one = all; one && !name; one = one->ifa_next) {
        const struct sockaddr_in *own = (const void *)one->ifa_addr;
        if (own && own->sin_family == AF_INET && own->sin_addr.s_addr == address.s_addr)
            name = text_copy(arena, one->ifa_name, strlen(one->ifa_name));
    }
    freeifaddrs(all);
    return name;
}

const char *interface_with(struct arena *arena, const char *address)
{
    struct in_addr number;
    return inet_pton(AF_INET, address, &number) == 1 ? name_of_interface(arena, number) : NULL;
}

// Connecting a datagram socket only chooses its route.
const char *interface_towards(struct arena *arena, const char *address)
{
    struct sockaddr_in other = {.sin_family = AF_INET, .sin_port = htons(ANY_PORT)}, own = {0};
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return NULL;
    bool has_route = inet_pton(AF_INET, address, &other.sin_addr) == 1 &&
                     connect(probe, (struct sockaddr *)&other, sizeof other) == 0 &&
                     getsockname(probe, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0;
    close(probe);
    return has_route ? name_of_interface(arena, own.sin_addr) : NULL;
}
