// This machine's network interfaces. Addresses are IPv4, as text, and no name is ever looked up.
#pragma once

#include "base/text.h"

// Whether it is an address, and not a loopback one.
bool address_is_for_others(const char *address);
// The name of the interface that has the address, or NULL.
const char *interface_with(struct arena *arena, const char *address);
// The one whose address this machine would use to reach that one, or NULL. Nothing is sent.
const char *interface_towards(struct arena *arena, const char *address);
