// Every host's stock, kept up to date and arranged so that a search meets few hosts that are full.
#pragma once

#include "engine/packing/stock.h"

enum { GRADES = 9 };

struct shelf {
    struct stock stock;
    double worth, stranded;
    struct spare spare;
    uint32_t largest_share; // that is free on one GPU
    uint8_t holes[];
};

struct domain_stock {
    uint64_t free; // in hundredths of a GPU
    uint32_t hosts, touched;
};

struct shelves {
    struct arena *arena;
    const struct usage *usage;
    const struct catalog *catalog;
    const struct outlook *outlook;
    struct shelf **of_host; // NULL for a host that has never been touched
    // For each grade, a bit for each touched host whose largest free share has that grade or more.
    uint64_t *graded[GRADES];
    struct domain_stock *domains; // the root's is not kept up to date
    uint32_t *untouched_of_build; // how many hosts
};

static inline uint32_t grade_of(uint32_t share)
{
    return (share * (GRADES - 1) + WHOLE_GPU - 1) / WHOLE_GPU;
}

static inline bool shelves_touched(const struct shelves *shelves, uint32_t host)
{
    return shelves->graded[0][host / 64] >> host % 64 & 1;
}

struct shelves *shelves_new(struct arena *arena, const struct usage *usage,
                            const struct catalog *catalog, const struct outlook *outlook);
// After a change to the host's use.
void shelves_update(struct shelves *shelves, uint32_t host);
// After a change to the outlook.
void shelves_reprice(struct shelves *shelves);
// Describes a host on a shelf that has room for its GPUs.
void shelf_fill(struct shelf *shelf, const struct shelves *shelves, uint32_t host);
