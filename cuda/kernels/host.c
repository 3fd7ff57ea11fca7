#include "cuda/kernels/host.h"

#include "cuda/kernels/bodies.h"

void kernel_run_block(enum kernel kernel, const struct kernel_args *args, struct thread_position at)
{
    // The compiler can see that nothing writes to a copy.
    const struct kernel_args own = *args;
    for (at.thread = 0; at.thread < at.threads; at.thread++) {
#define KERNEL_CALL(constant, name) \
    if (kernel == (constant))       \
        name##_body(&own, at);
        KERNELS(KERNEL_CALL)
    }
}

void kernel_expect_digests(uint64_t seed, struct words digests)
{
    for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
        struct lane_digests own = compute_digests(seed, lane);
        for (uint32_t unit = 0; unit < ARITHMETIC_UNITS; unit++)
            *words_at(digests, lane * ARITHMETIC_UNITS + unit) = own.of[unit];
    }
}

const char *kernel_name(enum kernel kernel)
{
#define KERNEL_NAME(constant, name) #name,
    static const char *const names[] = {KERNELS(KERNEL_NAME)};
    return names[kernel];
}
