#include "tests/gpu/mapped_parts.hpp"

#include "tests/gpu/driver_call.hpp"

namespace xferplan::test {
namespace {

void map_part(CUdeviceptr address, Part part, int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = part == Part::host_for_gpu_alone ? CUmemLocation{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}
                                                         : CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, device};
  CUmemGenericAllocationHandle handle = 0;
  CALL_DRIVER(cuMemCreate, &handle, kPartBytes, &properties, 0);
  CALL_DRIVER(cuMemMap, address, kPartBytes, 0, handle, 0);
  CALL_DRIVER(cuMemRelease, handle);
  const CUmemAccessDesc access{
      {CU_MEM_LOCATION_TYPE_DEVICE, device},
      part == Part::read_only_device ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CALL_DRIVER(cuMemSetAccess, address, kPartBytes, &access, 1);
}

}  // namespace

std::shared_ptr<std::byte> map_cuda_parts(const std::vector<Part>& parts, bool reserved_apart) {
  int device = 0;
  must(cudaGetDevice(&device));
  const std::size_t bytes = parts.size() * kPartBytes;
  CUdeviceptr base = 0;
  CALL_DRIVER(cuMemAddressReserve, &base, bytes, 0, 0, 0);
  if (reserved_apart) {
    CALL_DRIVER(cuMemAddressFree, base, bytes);
    for (CUdeviceptr wanted = base; wanted < base + bytes; wanted += kPartBytes) {
      CUdeviceptr got = 0;
      CALL_DRIVER(cuMemAddressReserve, &got, kPartBytes, 0, wanted, 0);
      if (got != wanted) {
        throw std::runtime_error("CUDA did not put the reservations side by side");
      }
    }
  }
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (parts[index] != Part::nothing) {
      map_part(base + index * kPartBytes, parts[index], device);
    }
  }
  const auto release = [=](std::byte* /*memory*/) {
    must(cudaDeviceSynchronize());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      if (parts[index] != Part::nothing) {
        CALL_DRIVER(cuMemUnmap, base + index * kPartBytes, kPartBytes);
      }
    }
    const std::size_t reserved = reserved_apart ? kPartBytes : bytes;
    for (std::size_t offset = 0; offset < bytes; offset += reserved) {
      CALL_DRIVER(cuMemAddressFree, base + offset, reserved);
    }
  };
  return {reinterpret_cast<std::byte*>(base), release};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace xferplan::test
