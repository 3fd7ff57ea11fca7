// What checks find about devices and hosts.
#pragma once

#include "engine/cluster.h"

// Only a kernel that ran on the device earns VERDICT_PASSED. A busy device is passed over.
// VERDICT_HOST is for the findings about a host as a whole.
enum verdict { VERDICT_UNCHECKED, VERDICT_PASSED, VERDICT_FAILED, VERDICT_BUSY, VERDICT_HOST };

// One test of one device or host.
struct finding {
    const char *test;
    const char *result; // "passed", "failed", "slow", "warning", "down", "busy" or "unchecked"
    double value;
    const char *unit;   // NULL if nothing was measured
    const char *detail; // the evidence or reason; may be NULL
};

// The tests that more than one module knows. Where the first passes, its detail is the GPU's model.
#define TEST_IDENTITY "identity"
#define TEST_ECC "ecc"
#define TEST_ROW_REMAPPING "row-remapping"
#define TEST_PAGE_RETIREMENT "page-retirement"
#define TEST_SRAM "sram"
#define TEST_REPAIRS "repairs"
#define TEST_REBOOT "reboot"
#define TEST_FABRIC "fabric"
#define TEST_XID "xid"
#define TEST_PORT "network-port"
#define TEST_NETWORK "network"

struct device_check {
    struct device_ref device;
    enum verdict verdict;
    const char *reason; // why it did not pass; NULL if it did
    LIST(struct finding) findings;
    // These are not stored.
    bool last_resort; // it passed, but should give way to a free GPU that serves as well
    bool drained;
};

struct device_checks {
    LIST_FIELDS(struct device_check);
};

const char *verdict_name(enum verdict verdict);
// Whether users should be told of it although nothing failed.
bool finding_is_remarkable(const struct finding *finding);

// Adds a finding about a device, and makes the verdict and the reason agree with it.
void check_add_finding(struct arena *arena, struct device_check *check, struct finding finding);
// The first finding that has this test and this result, either of which may be NULL for any.
const struct finding *check_find(const struct device_check *check, const char *test,
                                 const char *result);

// Fails a GPU for a cause that its host's findings give. It is not used, but not drained either.
void check_blame_host(struct device_check *check);
bool check_blames_host(const struct device_check *check);
// Whether it is about a whole host. A busy CPU is too: it stands for a host that cannot be used.
bool check_is_of_host(const struct device_check *check);
// "gpu001:3", "gpu001 CPU", or for a whole host "gpu001".
const char *check_subject(struct arena *arena, const struct device_check *check);

// Adds later checks. Findings about a host join those that it has, replacing any of the same test.
void checks_merge(struct arena *arena, struct device_checks *checks,
                  const struct device_checks *later);
