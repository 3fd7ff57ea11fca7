#include <stdio.h>
#include <stdlib.h>

#include "cuda/kernels/portable.h"

// Only workers run kernels, and a worker that aborts has failed its check.
void stop_kernel(void)
{
    fputs("a kernel went outside the bounds of a span\n", stderr);
    abort();
}
