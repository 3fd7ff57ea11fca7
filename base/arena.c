#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

// A block of this size or more is a chunk of its own, so that it can grow in place and its
// untouched pages cost nothing. Under AddressSanitizer every block is, so that overruns show.
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
#define OWN_CHUNK_SIZE 1
#else
#define OWN_CHUNK_SIZE 32768
#endif

enum { FIRST_CHUNK_SIZE = 4096, LARGEST_CHUNK_SIZE = 1 << 20 };

struct arena_chunk {
    struct arena_chunk *older, *newer;
    alignas(max_align_t) char bytes[];
};

static size_t byte_count(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        out_of_memory();
    return bytes;
}

static char *add_chunk(struct arena *arena, struct arena_chunk *chunk)
{
    if (!chunk)
        out_of_memory();
    chunk->older = arena->chunks;
    chunk->newer = NULL;
    if (chunk->older)
        chunk->older->newer = chunk;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t bytes = byte_count(count, size);
    if (bytes >= OWN_CHUNK_SIZE)
        return add_chunk(arena, calloc(1, sizeof(struct arena_chunk) + bytes));

    size_t alignment = size % alignof(max_align_t) == 0 ? alignof(max_align_t) : size & -size;
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->next || padding + bytes > (size_t)(arena->end - arena->next)) {
        arena->chunk_size = MIN(MAX(2 * arena->chunk_size, FIRST_CHUNK_SIZE), LARGEST_CHUNK_SIZE);
        size_t room = MAX(arena->chunk_size, bytes);
        arena->next = add_chunk(arena, malloc(sizeof(struct arena_chunk) + room));
        arena->end = arena->next + room;
        padding = 0;
    }
    char *block = arena->next + padding;
    arena->next = block + bytes;
    return memset(block, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *arena_grow(struct arena *arena, void *items, size_t *capacity, size_t needed, size_t size)
{
    size_t old_bytes = *capacity * size;
    *capacity = MAX(MAX(needed, 2 * *capacity), 4);
    if (old_bytes < OWN_CHUNK_SIZE) {
        void *larger = arena_alloc(arena, *capacity, size);
        return old_bytes ? memcpy(larger, items, old_bytes) : larger;
    }
    struct arena_chunk *chunk = (void *)((char *)items - offsetof(struct arena_chunk, bytes));
    chunk = realloc(chunk, sizeof *chunk + byte_count(*capacity, size));
    if (!chunk)
        out_of_memory();
    if (chunk->older)
        chunk->older->newer = chunk;
    *(chunk->newer ? &chunk->newer->older : &arena->chunks) = chunk;
    return chunk->bytes;
}

void arena_free(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *arena = (struct arena){0};
}
