// Runs the solver on YAML text, with no store. Use with READING_TEST.
#pragma once

#include "engine/solver/solve.h"
#include "tests/support/reading.h"

struct solving {
    struct error *error;
    struct cluster *cluster;
    struct usage *usage;
    const struct problem *problem;
    const struct rank_map *previous;
    bool explain;
    struct plan plan;
    struct strings *trace;
};

struct solving solving_new(struct error *error, const char *cluster);
// Reads a request, less its `name`. Fails where merging it with the cluster does.
bool solving_read(struct solving *solving, const char *request);
// Solves the request that was read, and fails the test if that changes the usage or makes an
// invalid plan.
bool solving_run(struct solving *solving);
// Both; the test fails unless there is a plan.
const struct plan *solving_plan(struct solving *solving, const char *request);
// Both; the test fails unless it is refused with this status. Returns the whole error.
const char *solving_refusal(struct solving *solving, const char *request, enum status status);

// Holds GPUs of each host in a list, given as bits by physical index.
void solving_hold(struct solving *solving, const char *hosts, uint32_t gpus, int64_t holder);
// The next plan replaces the last one.
void solving_replace(struct solving *solving);
size_t solving_moves(const struct solving *solving);
// A job's devices: "a:0 a:1 b:cpu".
const char *solving_devices(const struct solving *solving, uint32_t job);
// Hosts n0, n1... of 8 NVLinked H100s, in racks and pods.
const char *solving_racks(struct error *error, uint32_t pods, uint32_t racks_in_pod,
                          uint32_t hosts_in_rack);
