// The cases of tests/cuda/span_cases.h on a GPU. Each runs in a process of its own, since a stopped
// kernel spoils its process.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cuda/span_cases.h"

enum { THREADS = 16, STOPPED = 10, BROKEN };

__global__ void run_case(int number, struct floats numbers, unsigned *status)
{
    struct floats own = floats_subspan(numbers, threadIdx.x * CASE_FLOATS, CASE_FLOATS);
    atomicMax(status, run_span_case(number, own));
}

static int status_on_gpu(int number)
{
    float numbers[THREADS * CASE_FLOATS];
    for (int i = 0; i < THREADS * CASE_FLOATS; i++)
        numbers[i] = (float)(i % CASE_FLOATS);
    struct floats span = {NULL, THREADS * CASE_FLOATS};
    unsigned status = CASE_NEVER_RAN, *on_device = NULL;
    // It has room past its end, so that only a span's own check can stop a kernel.
    if (cudaMalloc(&span.data, 2 * sizeof numbers) || cudaMalloc(&on_device, sizeof status) ||
        cudaMemcpy(span.data, numbers, sizeof numbers, cudaMemcpyHostToDevice) ||
        cudaMemcpy(on_device, &status, sizeof status, cudaMemcpyHostToDevice))
        return BROKEN;
    run_case<<<1, THREADS>>>(number, span, on_device);
    cudaError_t end = cudaGetLastError();
    if (end == cudaSuccess)
        end = cudaMemcpy(&status, on_device, sizeof status, cudaMemcpyDeviceToHost);
    if (end == cudaErrorLaunchFailure || end == cudaErrorIllegalInstruction)
        return STOPPED;
    return end == cudaSuccess ? (int)status : BROKEN;
}

static bool ends_as(int number, const char *name, int expected)
{
    pid_t child = fork();
    if (child == 0) {
        int status = status_on_gpu(number);
        if (status == BROKEN)
            fprintf(stderr, "%s\n", cudaGetErrorString(cudaGetLastError()));
        _exit(status);
    }
    int status = 0;
    bool right =
        waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == expected;
    if (!right)
        printf("%s: status %d, not %d\n", name, WEXITSTATUS(status), expected);
    return right;
}

int main(void)
{
    int behaved = 0, stopped = 0;
    for (int i = 0; i < BEHAVIOURS; i++)
        behaved += ends_as(i, behaviour_names[i], CASE_PASSED);
    bool noticed = ends_as(BEHAVIOURS, "a failing case", CASE_FAILED);
    for (int i = 0; i < VIOLATIONS; i++)
        stopped += ends_as(BEHAVIOURS + 1 + i, violation_names[i], STOPPED);
    printf("%d of %d behaviours hold, and %d of %d violations stop the kernel\n", behaved,
           BEHAVIOURS, stopped, VIOLATIONS);
    return !(behaved == BEHAVIOURS && noticed && stopped == VIOLATIONS);
}
