// The driver's own verdicts on a GPU, which need no kernel and hold until the GPU is reset.
#pragma once

#include "cuda/worker/device_tester.h"

// Sends what fails. With `after_tests` it sends the rest too; what the driver or the GPU does not
// report gives no finding. Returns whether nothing failed.
bool driver_verdicts_are_good(const struct device_tester *tester, bool after_tests);
// Tells whether the code means that the GPU is gone, and if so sends that.
bool driver_has_lost(const struct device_tester *tester, unsigned code);
