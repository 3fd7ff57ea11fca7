// Allocations and copies.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/standin/cuda.h"

#define ON_DEVICE (0x5aULL << 48)
#define LARGEST_ALLOCATION (1ULL << 30)
#define PCIE_RATE 50e9
#define STUCK_LINE (1 << 15)
#define STUCK_BYTE 0x1239

static struct allocation {
    struct standin_gpu *gpu;
    uint8_t *bytes;
    size_t size;
} allocations[MOST_OBJECTS];
static size_t allocation_count;

unsigned cuMemGetInfo_v2(size_t *available, size_t *total)
{
    if (context_error())
        return context_error();
    uint64_t taken = current->allocated;
    for (unsigned i = 0; i < current->process_count; i++)
        taken += current->processes[i].process.usedGpuMemory;
    *total = current->memory;
    *available = *total - MIN(taken, *total);
    return 0;
}

static uint8_t *map_bytes(size_t size)
{
    void *bytes = size > LARGEST_ALLOCATION
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        abort();
    return memset(bytes, 0xdb, size);
}

unsigned cuMemAlloc_v2(cuda_address *address, size_t size)
{
    size_t available = 0, total = 0;
    if (cuMemGetInfo_v2(&available, &total) || size == 0 || allocation_count == MOST_OBJECTS)
        return context_error() ? context_error() : INVALID_VALUE;
    if (size > available || (current->traits[TRAIT_OUT_OF_MEMORY] && current->allocated))
        return CUDA_OUT_OF_MEMORY;
    uint8_t *bytes = map_bytes(size);
    // With the line stuck low, two ranges of addresses reach the same cells.
    if (current->traits[TRAIT_STUCK_ADDRESS] && size >= 2 * STUCK_LINE &&
        mremap(bytes, 0, STUCK_LINE, MREMAP_MAYMOVE | MREMAP_FIXED, bytes + STUCK_LINE) ==
            MAP_FAILED)
        abort();
    allocations[allocation_count++] = (struct allocation){current, bytes, size};
    current->allocated += size;
    standin_log("allocated %d %" PRIu64 "\n", current->index, current->allocated);
    *address = (uintptr_t)bytes | ON_DEVICE;
    return 0;
}

unsigned cuMemAllocHost_v2(void **pointer, size_t size)
{
    *pointer = map_bytes(size);
    return current && current->traits[TRAIT_NO_PINNING] ? INVALID_VALUE : context_error();
}

void *resolve(struct standin_gpu *gpu, cuda_address address, size_t size)
{
    for (const struct allocation *a = allocations; a < allocations + allocation_count; a++) {
        uint64_t offset = address - ((uintptr_t)a->bytes | ON_DEVICE);
        if (a->gpu == gpu && offset <= a->size && size <= a->size - offset)
            return a->bytes + offset;
    }
    if (address || size)
        gpu->error = CUDA_ILLEGAL_ADDRESS;
    return NULL;
}

// A bit is stuck at 1, which only a pattern or else its complement can show.
void spoil_memory(void)
{
    bool nearly_full = current->allocated > current->memory / 8 * 7;
    for (const struct allocation *a = allocations; a < allocations + allocation_count; a++) {
        if (a->gpu != current || a->size <= STUCK_BYTE)
            continue;
        if (current->traits[TRAIT_FLIPPED_BIT])
            a->bytes[STUCK_BYTE] |= 2;
        if (current->traits[TRAIT_LAST_CELL] && nearly_full)
            a->bytes[a->size - 1] |= 1;
    }
}

static unsigned transfer(uint8_t *to, const void *from, size_t size, double rate, enum trait fault)
{
    if (context_error() || !to || !from)
        return context_error() ? context_error() : INVALID_VALUE;
    memcpy(to, from, size);
    // The small copies are the check's own bookkeeping.
    if (current->traits[fault] && size >= CACHE_BYTES)
        to[size / 2] ^= 4;
    spend((double)size / rate, TRAIT_PACE);
    return 0;
}

unsigned cuMemcpyHtoDAsync_v2(cuda_address to, const void *from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(resolve(current, to, size), from, size, PCIE_RATE, TRAIT_BAD_UPLOAD);
}

unsigned cuMemcpyDtoHAsync_v2(void *to, cuda_address from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(to, resolve(current, from, size), size, PCIE_RATE, TRAIT_BAD_DOWNLOAD);
}

unsigned cuMemcpyDtoDAsync_v2(cuda_address to, cuda_address from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(resolve(current, to, size), resolve(current, from, size), size, MEMORY_RATE / 2,
                    TRAIT_BAD_PEER_COPY);
}

static double nvlink_rate(const struct standin_gpu *from, const struct standin_gpu *to)
{
    double usual = 0.6 * MIN(standin_nvlink_speed(from), standin_nvlink_speed(to));
    unsigned apart = 0;
    nvmlDeviceGetP2PStatus((nvml_device)from, (nvml_device)to, NVML_OVER_NVLINK, &apart);
    return apart                             ? 0
           : from->traits[TRAIT_NVLINK_RATE] ? 1e9 * from->traits[TRAIT_NVLINK_RATE]
                                             : usual;
}

// Without peer access, a copy goes by way of the host's memory.
unsigned cuMemcpyPeerAsync(cuda_address to, cuda_context to_context, cuda_address from,
                           cuda_context from_context, size_t size, cuda_stream stream)
{
    (void)stream;
    struct standin_gpu *source = (void *)from_context, *destination = (void *)to_context;
    bool direct = source->peers[destination->index];
    double nvlink = direct ? nvlink_rate(source, destination) : 0;
    enum iommu iommu = direct && nvlink == 0 ? standin_machine()->iommu : IOMMU_PASSES;
    standin_log("copy %d %d%s\n", source->index, destination->index, direct ? "" : " staged");
    if (standin_strikes(source, TRAIT_PEER_HANG) || iommu == IOMMU_HANGS)
        standin_hang();
    if (source->traits[TRAIT_NO_PEER_COPY])
        return NOT_SUPPORTED;
    if (iommu == IOMMU_DROPS)
        return context_error();
    if (nvlink > 0)
        source->has_used_nvlink = destination->has_used_nvlink = true;
    return transfer(resolve(destination, to, size), resolve(source, from, size), size,
                    nvlink > 0 ? nvlink : PCIE_RATE / 2,
                    nvlink > 0 && source->traits[TRAIT_BAD_NVLINK] ? TRAIT_BAD_NVLINK
                                                                   : TRAIT_BAD_PEER_COPY);
}
