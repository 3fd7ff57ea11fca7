// The index by which equal documents and snapshots are found. A match is only a candidate: contents
// are always compared.
//
// It is part of the store's format, and so is apart from base/map.h's hash, which may change. Start
// from the length. For each 8 bytes, read as a little-endian number with the last padded by zeros:
// xor them in, multiply by 0x9e3779b97f4a7c15 modulo 2^64, and xor in the result shifted right by
// 32. The digest is the low 31 bits.
#pragma once

#include "store/private/sql.h"

int64_t digest_of(struct sql_value content);
