// A machine with two A100s and two L40Ss, and users who each have their own store. Where the test
// runs as root, each also has a Unix id.
#pragma once

#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

#define LAB_GPUS "gpus 2 81920 none NVIDIA A100 80GB PCIe\ngpus 2 46068 none NVIDIA L40S\n"

enum user { ANN, BO, CY, USERS };
enum { FIRST_UID = 62000 };

static inline bool has_real_users(void)
{
    return getuid() == 0;
}

// Other users may be unable to reach the build folder.
static inline int lab_setup(void **state)
{
    int status = box_setup(state);
    struct scratch *scratch = *state;
    standin_present(scratch, LAB_GPUS);
    scratch_setenv(scratch, "LD_LIBRARY_PATH", scratch->folder);
    scratch_setenv(scratch, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    const char *script = text_format(
        scratch->arena, "cp '%s' program; cp '%s'/*.so* .; : >order; chmod a+rwx *; chmod 1777 .",
        scratch->program, build_path(scratch, "tests/standin"));
    return status || shell(scratch, script).status;
}

#define LAB_TEST(test) cmocka_unit_test_setup_teardown(test, lab_setup, scratch_teardown)

// The process is dpengine itself. `words` are read by a shell.
static inline struct process start_as(struct scratch *scratch, enum user user, const char *words)
{
    int uid = FIRST_UID + (int)user;
    const char *setpriv =
        text_format(scratch->arena, "setpriv --reuid %d --regid %d --clear-groups", uid, uid);
    const char *script = text_format(scratch->arena, "DPENGINE_DB=%d/store.db exec %s ./program %s",
                                     uid, has_real_users() ? setpriv : "", words);
    return program_start(scratch,
                         (struct start){.program = "sh", .arguments = ARGUMENTS("-c", script)});
}

static inline struct outcome run_as(struct scratch *scratch, enum user user, const char *words)
{
    return program_wait(scratch, start_as(scratch, user, words));
}
