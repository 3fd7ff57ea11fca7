// Described machines, presented to the built program by a stand-in for NVIDIA's driver.
//
//     standin_present(scratch, STANDIN_NVSWITCH "gpu 3 flipped-bit\n");
//
// A description has a statement on each line:
//
//     gpus COUNT MIB none|pairs|switch MODEL   in PCI order, with their NVLinks
//     mig GPU MIB PROFILE                      an instance; list these after all whole GPUs
//     process GPU PID MIB compute|mps|display|both
//     gpu GPU|all TRAIT [NUMBER]               one of the TRAITS in tests/standin/standin.h
//     host NUMBER                              changes the UUIDs
//     fabric CLIQUE                            it is part of an NVL72
//     driver RELEASE                           such as 470; the default is 580
//     iommu drops|hangs                        what becomes of direct copies over PCIe
//     stall SECONDS                            for so long, a hang holds up every other process
//     nvml-error CODE, cuda-error CODE, nvml-hangs
//     log-nvml                                 each start of NVML adds "nvml" to standin_calls()
//
// The program's PTX really runs, in an interpreter. So a GPU may be of any size, but a check must
// not be asked for more than a few MiB of it: the full check needs small GPUs.
#pragma once

#include "tests/support/program.h"

#define STANDIN_NVSWITCH "gpus 8 81559 switch NVIDIA H100 80GB HBM3\n"
#define STANDIN_BRIDGED "gpus 4 81920 pairs NVIDIA A100 80GB PCIe\n"
#define STANDIN_MIG                             \
    "gpus 2 81559 none NVIDIA H100 80GB HBM3\n" \
    "mig 1 40192 3g.40gb\nmig 1 19968 2g.20gb\nmig 1 9984 1g.10gb\n"
// By default CUDA numbers them 2, 0, 1.
#define STANDIN_MIXED "gpus 2 23034 none NVIDIA L4\ngpus 1 46068 none NVIDIA L40S\ngpu 2 fast\n"

// From now on, programs that start in the scratch find this machine. It may be called again.
void standin_present(struct scratch *scratch, const char *description);
// The UUID of a whole GPU of host 0.
const char *standin_uuid(struct scratch *scratch, int gpu);
// What CUDA has been asked to do since the machine was presented, as lines of "start", "open GPU",
// "load GPU sm_TARGET", "allocated GPU BYTES-SO-FAR", "copy GPU GPU" and "copy GPU GPU staged".
const char *standin_calls(struct scratch *scratch);
