/* Sorting and scanning, by CUB. */
#include "exec/cuda/kernels.h"
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

cudaError_t CudaSortKeys(void *work, size_t *bytes, uint64_t **keys, uint64_t **spare, int count, int bits,
                         cudaStream_t stream)
{
  cub::DoubleBuffer<uint64_t> buffers(*keys, *spare);
  const cudaError_t           error = cub::DeviceRadixSort::SortKeys(work, *bytes, buffers, count, 0, bits, stream);
  *keys                             = buffers.Current();
  *spare                            = buffers.Alternate();
  return error;
}

cudaError_t CudaScan(void *work, size_t *bytes, int *counts, int count, cudaStream_t stream)
{
  return cub::DeviceScan::ExclusiveSum(work, *bytes, counts, counts, count, stream);
}
