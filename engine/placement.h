// A plan with what was recorded about it: all that reports and exports show.
#pragma once

#include "engine/roster.h"

// Only a kernel that ran on the device earns VERDICT_PASSED. A busy device is passed over.
enum verdict { VERDICT_UNCHECKED, VERDICT_PASSED, VERDICT_FAILED, VERDICT_BUSY };

// One test of one device.
struct finding {
    const char *test;
    const char *result; // "passed", "failed", "slow", "busy" or "unchecked"
    double value;
    const char *unit;   // NULL if nothing was measured
    const char *detail; // the evidence or reason; may be NULL
};

struct device_check {
    struct device_ref device;
    enum verdict verdict;
    const char *reason; // why it did not pass; NULL if it did
    LIST(struct finding) findings;
};

struct device_checks {
    LIST_FIELDS(struct device_check);
};

// Times are seconds since 1970, and 0 where there is none.
struct placement {
    int64_t id; // 0 in a dry run
    const char *user;
    int64_t created_at, expires_at, ended_at;
    const char *end_reason;
    struct plan plan;
    // Devices that are not listed are unchecked. It also lists those that were tried and replaced.
    struct device_checks checks;
    int64_t replaced_id; // 0 if it replaced none
    struct moves moves;  // from the placement that it replaced
};
