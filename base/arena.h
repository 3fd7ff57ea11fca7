// Memory that is freed all at once. `struct arena arena = {0};` is ready for use.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct arena {
    struct arena_chunk *chunks;
    char *next, *end;
    size_t chunk_size;
};

// Allocation never returns NULL: it calls this, which each program defines.
_Noreturn void out_of_memory(void);

// Zeroed room for `count` items.
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
// Frees everything, and leaves the arena ready for use.
void arena_free(struct arena *arena);

#define NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
#define COPY_ARRAY(arena, items, count) arena_copy(arena, items, count, sizeof *(items))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// A growing array; all zeros is empty. Adding may move the items.
#define LIST_FIELDS(type)                                 \
    type *items; /* NOLINT(bugprone-macro-parentheses) */ \
    size_t count, capacity
#define LIST(type)         \
    struct {               \
        LIST_FIELDS(type); \
    }
#define LIST_ADD(arena, list, ...)                                                                 \
    do {                                                                                           \
        if ((list)->count == (list)->capacity)                                                     \
            (list)->items = arena_grow(arena, (list)->items, &(list)->capacity, (list)->count + 1, \
                                       sizeof *(list)->items);                                     \
        (list)->items[(list)->count] = (__VA_ARGS__);                                              \
        (list)->count++;                                                                           \
    } while (0)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIST_EACH(item, list)                              \
    for (__typeof__(*(list)->items) *item = (list)->items; \
         item && item < (list)->items + (list)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

// Enlarges an array of `*capacity` items from this arena to hold at least `needed`. The old array
// is no longer valid, and the added room is not zeroed.
void *arena_grow(struct arena *arena, void *items, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

struct strings {
    LIST_FIELDS(const char *);
};
