// The kernels' entry points on a GPU.
#include "cuda/kernels/bodies.h"

// Without it, indexing the task's arrays would copy the task to each thread's stack.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700 && defined(__grid_constant__)
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

PORTABLE struct position here(void)
{
    // The remainder changes nothing, but lets the compiler settle most bounds checks itself.
    struct position at = {blockIdx.x, threadIdx.x % BLOCK_THREADS, BLOCK_THREADS, 0};
    asm volatile("mov.u32 %0, %%smid;" : "=r"(at.multiprocessor));
    return at;
}

#define KERNEL_ENTRY(constant, name)                            \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) \
        name(const IN_PLACE struct kernel_task task)            \
    {                                                           \
        name##_body(&task, here());                             \
    }
KERNELS(KERNEL_ENTRY)
