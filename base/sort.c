#include "base/sort.h"

#include <stdbool.h>
#include <string.h>

#include "base/arena.h"

enum { FEW_KEYS = 40, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void insertion_sort(uint64_t *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        size_t at = i;
        for (; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, int shift)
{
    uint32_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i] >> shift) % DIGITS]++] = from[i];
}

void sort_keys(uint64_t *keys, size_t count)
{
    if (count <= FEW_KEYS) {
        insertion_sort(keys, count);
        return;
    }
    // Low bits that already ascend, as indices do, need no pass, since every pass is stable.
    uint64_t varying = 0;
    bool sorted = true;
    uint32_t low_descends = 0;
    for (size_t i = 1; i < count; i++) {
        varying |= keys[i] ^ keys[0];
        sorted &= keys[i - 1] <= keys[i];
        low_descends |= sort_key_index(keys[i - 1]) > sort_key_index(keys[i]);
    }
    if (sorted)
        return;
    if (!low_descends)
        varying = varying >> SORT_INDEX_BITS << SORT_INDEX_BITS;

    struct arena scratch = {0};
    uint64_t *from = keys, *to = NEW_ARRAY(&scratch, uint64_t, count);
    while (varying) {
        int shift = __builtin_ctzll(varying);
        sort_by_digit(from, to, count, shift);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        uint64_t *spare = from;
        from = to;
        to = spare;
    }
    if (from != keys)
        memcpy(keys, from, count * sizeof *keys);
    arena_free(&scratch);
}

void sort_items(uint32_t *items, size_t count, const uint32_t *key_of)
{
    struct arena scratch = {0};
    uint64_t few[FEW_KEYS], *keys = count <= FEW_KEYS ? few : NEW_ARRAY(&scratch, uint64_t, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = sort_key(key_of ? key_of[items[i]] : items[i], (uint32_t)i);
    sort_keys(keys, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = items[sort_key_index(keys[i])];
    for (size_t i = 0; i < count; i++)
        items[i] = (uint32_t)keys[i];
    arena_free(&scratch);
}
