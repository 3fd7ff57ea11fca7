// What the tests of checks share.
#pragma once

#include "tests/support/standin.h"

#define FOUR "gpus 4 64 switch NVIDIA H100 80GB HBM3\n"
#define FOUR_ON_PCIE "gpus 4 64 none NVIDIA GeForce RTX 4090\ngpu all sm 89\n"

// Queries: the physical indices that are held, in rank order, and those that have been drained.
#define HELD                                                                           \
    "SELECT group_concat(physical, '') FROM (SELECT physical FROM assignments a JOIN " \
    "placements p ON p.id = a.placement_id WHERE ended_at IS NULL ORDER BY rank)"
#define DRAINED                                                                            \
    "SELECT group_concat(physical, '') FROM (SELECT physical FROM events WHERE kind LIKE " \
    "'drain%' ORDER BY 1)"

// job.yaml, with one job that has these keys.
void write_job(struct scratch *scratch, const char *keys);
// Presents a machine with a description, a store and leases of its own, so that programs on several
// can run side by side. `use_store` turns back to one's store.
void present_afresh(struct scratch *scratch, const char *name, const char *machine);
void use_store(struct scratch *scratch, const char *name);
// The one value that a query gives, without its line end.
const char *sql_value(struct scratch *scratch, const char *query);

// A device under the scratch's /sys/devices, and a link to it such as
// "bus/pci/devices/0000:01:00.0".
void add_pci_device(struct scratch *scratch, const char *link, const char *path, const char *numa);
// Port 1 of an RDMA card under the scratch's /sys.
void set_port(struct scratch *scratch, const char *card, bool live);
