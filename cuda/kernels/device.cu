// The kernels' entry points on a GPU. After a change here or in the headers, run `make ptx`.
#include "cuda/kernels/bodies.h"

PORTABLE struct thread_position this_thread(void)
{
    // The remainder changes nothing, but lets the compiler settle most bounds checks itself.
    struct thread_position at = {blockIdx.x, threadIdx.x % BLOCK_THREADS, BLOCK_THREADS, 0};
    asm volatile("mov.u32 %0, %%smid;" : "=r"(at.multiprocessor));
    return at;
}

#define KERNEL_ENTRY(constant, name)                            \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) \
        name(const struct kernel_args args)                     \
    {                                                           \
        name##_body(&args, this_thread());                      \
    }
KERNELS(KERNEL_ENTRY)
