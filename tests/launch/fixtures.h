// What the tests of launching share.
#pragma once

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/program.h"

// This machine with two bridged pairs of GPUs. They are not there, so runs on it go unchecked.
#define BOX                                                                             \
    "hosts: [{names: localhost, cpus: 4, gpus: {count: 4, model: A100, memory: 80GiB, " \
    "nvlink: [[0, 2], [1, 3]]}}]\n"
#define ON_BOX "--cluster", "box.yaml", "--no-check"

// Shell that lasts until the test writes the file, or has removed its folder.
#define UNTIL(file) "until [ -e " file " ] || [ ! -e box.yaml ]; do sleep 0.02; done"
// Shell that says which GPUs it has, and keeps them until the file "end" exists.
#define HOLD_TEXT "echo got $CUDA_VISIBLE_DEVICES.; " UNTIL("end")
#define HOLD (HOLD_TEXT)

static inline int box_setup(void **state)
{
    int status = scratch_setup(state);
    scratch_write(*state, "box.yaml", BOX);
    return status;
}

#define BOX_TEST(test) cmocka_unit_test_setup_teardown(test, box_setup, scratch_teardown)

static inline struct outcome shell(struct scratch *scratch, const char *script)
{
    return program_run(scratch,
                       (struct start){.program = "sh", .arguments = ARGUMENTS("-c", script)});
}

// For what happens soon after something that the test cannot wait for.
#define assert_eventually(condition)                          \
    for (int tries = 0; !(condition); tries++, usleep(20000)) \
        if (tries == 3000) {                                  \
            fail_msg("this never came true: %s", #condition); \
        }

// As Ctrl-Z does, which dpengine puts off while it has a lock.
static inline void suspend(struct scratch *scratch, struct process process)
{
    kill(process.pid, SIGTSTP);
    const char *status = text_format(scratch->arena, "/proc/%d/status", process.pid);
    assert_eventually(strstr(scratch_read(scratch, status), "(stopped)"));
}
