// Bounds-checked spans, the only way in which kernels touch memory. A violation stops the kernel.
//
// DEFINE_SPANS(cells, struct memory_cell) defines `struct cells`, its read-only twin `struct
// const_cells`, an iterator for each, and these, shown for the first:
//
//     cells_of(data, size)   cells_between(first, end)   cells_const(span)
//     cells_at(span, index)                               a pointer to one element
//     cells_first(span, count)   cells_last(span, count)
//     cells_subspan(span, offset, count)   cells_from(span, offset)
//     cells_exactly(span, size)                           for a size that is fixed in the code
//     cells_empty(span)   cells_size_bytes(span)
//     cells_as_bytes(span)   cells_as_writable_bytes(span)
//     cells_begin(span)   cells_end(span)   cells_rbegin(span)   cells_rend(span)
//     cells_advance(iterator, steps)   cells_distance(from, to)   cells_get(iterator)
//
// DEFINE_SPAN_ORDER(name) adds name_compare(a, b) where elements have `<`. All zeros is an empty
// span, and an iterator at its end. No check adds two of its arguments, so none can wrap.
#pragma once

#include "cuda/kernels/portable.h"

PORTABLE void span_require(bool holds)
{
    if (!holds)
        stop_kernel();
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_SPAN_VIEWS(name, type)                                                      \
    struct name {                                                                          \
        type *data;                                                                        \
        uint64_t size;                                                                     \
    };                                                                                     \
    PORTABLE struct name name##_of(type *data, uint64_t size)                              \
    {                                                                                      \
        span_require((data || size == 0) && size <= INT64_MAX / sizeof(type));             \
        struct name span = {data, size};                                                   \
        return span;                                                                       \
    }                                                                                      \
    PORTABLE struct name name##_between(type *first, type *end)                            \
    {                                                                                      \
        return name##_of(first, (uint64_t)(end - first));                                  \
    }                                                                                      \
    PORTABLE type *name##_at(struct name span, uint64_t index)                             \
    {                                                                                      \
        span_require(index < span.size);                                                   \
        return span.data + index;                                                          \
    }                                                                                      \
    PORTABLE struct name name##_first(struct name span, uint64_t count)                    \
    {                                                                                      \
        span_require(count <= span.size);                                                  \
        span.size = count;                                                                 \
        return span;                                                                       \
    }                                                                                      \
    PORTABLE struct name name##_from(struct name span, uint64_t offset)                    \
    {                                                                                      \
        span_require(offset <= span.size);                                                 \
        if (offset > 0)                                                                    \
            span.data += offset;                                                           \
        span.size -= offset;                                                               \
        return span;                                                                       \
    }                                                                                      \
    PORTABLE struct name name##_last(struct name span, uint64_t count)                     \
    {                                                                                      \
        span_require(count <= span.size);                                                  \
        return name##_from(span, span.size - count);                                       \
    }                                                                                      \
    PORTABLE struct name name##_subspan(struct name span, uint64_t offset, uint64_t count) \
    {                                                                                      \
        return name##_first(name##_from(span, offset), count);                             \
    }                                                                                      \
    PORTABLE struct name name##_exactly(struct name span, uint64_t size)                   \
    {                                                                                      \
        span_require(span.size == size);                                                   \
        span.size = size; /* which the compiler may know */                                \
        return span;                                                                       \
    }                                                                                      \
    PORTABLE bool name##_empty(struct name span)                                           \
    {                                                                                      \
        return span.size == 0;                                                             \
    }                                                                                      \
    PORTABLE uint64_t name##_size_bytes(struct name span)                                  \
    {                                                                                      \
        return span.size * sizeof(type);                                                   \
    }

// An iterator is anywhere from the beginning of its walk to the end, and never outside them.
#define DEFINE_SPAN_ITERATOR(name, type)                                                           \
    struct name##_iterator {                                                                       \
        struct name span;                                                                          \
        uint64_t walked;                                                                           \
        bool reverse;                                                                              \
    };                                                                                             \
    PORTABLE struct name##_iterator name##_begin(struct name span)                                 \
    {                                                                                              \
        struct name##_iterator iterator = {span, 0, false};                                        \
        return iterator;                                                                           \
    }                                                                                              \
    PORTABLE struct name##_iterator name##_rbegin(struct name span)                                \
    {                                                                                              \
        struct name##_iterator iterator = {span, 0, true};                                         \
        return iterator;                                                                           \
    }                                                                                              \
    PORTABLE struct name##_iterator name##_advance(struct name##_iterator iterator, int64_t steps) \
    {                                                                                              \
        span_require(steps < 0 ? 0 - (uint64_t)steps <= iterator.walked                            \
                               : (uint64_t)steps <= iterator.span.size - iterator.walked);         \
        iterator.walked += (uint64_t)steps;                                                        \
        return iterator;                                                                           \
    }                                                                                              \
    PORTABLE struct name##_iterator name##_end(struct name span)                                   \
    {                                                                                              \
        return name##_advance(name##_begin(span), (int64_t)span.size);                             \
    }                                                                                              \
    PORTABLE struct name##_iterator name##_rend(struct name span)                                  \
    {                                                                                              \
        return name##_advance(name##_rbegin(span), (int64_t)span.size);                            \
    }                                                                                              \
    /* Its sign orders two iterators, which must be of one walk. */                                \
    PORTABLE int64_t name##_distance(struct name##_iterator from, struct name##_iterator to)       \
    {                                                                                              \
        span_require(from.span.data == to.span.data && from.span.size == to.span.size &&           \
                     from.reverse == to.reverse);                                                  \
        return (int64_t)to.walked - (int64_t)from.walked;                                          \
    }                                                                                              \
    PORTABLE type *name##_get(struct name##_iterator iterator)                                     \
    {                                                                                              \
        span_require(iterator.walked < iterator.span.size);                                        \
        return iterator.span.data +                                                                \
               (iterator.reverse ? iterator.span.size - 1 - iterator.walked : iterator.walked);    \
    }

#define DEFINE_SPANS(name, type)                                                            \
    DEFINE_SPAN_VIEWS(name, type)                                                           \
    DEFINE_SPAN_VIEWS(const_##name, const type)                                             \
    DEFINE_SPAN_ITERATOR(name, type)                                                        \
    DEFINE_SPAN_ITERATOR(const_##name, const type)                                          \
    PORTABLE struct const_##name name##_const(struct name span)                             \
    {                                                                                       \
        struct const_##name view = {span.data, span.size};                                  \
        return view;                                                                        \
    }                                                                                       \
    PORTABLE struct bytes name##_as_writable_bytes(struct name span)                        \
    {                                                                                       \
        return bytes_of((uint8_t *)span.data, name##_size_bytes(span));                     \
    }                                                                                       \
    PORTABLE struct const_bytes name##_as_bytes(struct name span)                           \
    {                                                                                       \
        return bytes_const(name##_as_writable_bytes(span));                                 \
    }                                                                                       \
    PORTABLE struct const_bytes const_##name##_as_bytes(struct const_##name span)           \
    {                                                                                       \
        return const_bytes_of((const uint8_t *)span.data, const_##name##_size_bytes(span)); \
    }
// NOLINTEND(bugprone-macro-parentheses)

// Negative, zero or positive, as in a dictionary.
#define DEFINE_SPAN_ORDER(name)                                      \
    PORTABLE int name##_compare(struct name a, struct name b)        \
    {                                                                \
        for (uint64_t i = 0; i < a.size && i < b.size; i++)          \
            if (*name##_at(a, i) != *name##_at(b, i))                \
                return *name##_at(a, i) < *name##_at(b, i) ? -1 : 1; \
        return (a.size > b.size) - (a.size < b.size);                \
    }

DEFINE_SPANS(bytes, uint8_t)
DEFINE_SPAN_ORDER(const_bytes)
