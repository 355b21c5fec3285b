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

/// Reserves each part by itself, side by side. CUDA takes an address only as a hint, so this may need several
/// tries. What a failed try reserved is kept, which makes the next one land elsewhere.
CUdeviceptr reserve_apart(std::size_t bytes) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    CUdeviceptr base = 0;
    CALL_DRIVER(cuMemAddressReserve, &base, bytes, 0, 0, 0);
    CALL_DRIVER(cuMemAddressFree, base, bytes);
    bool is_in_place = true;
    for (CUdeviceptr wanted = base; is_in_place && wanted < base + bytes; wanted += kPartBytes) {
      CUdeviceptr got = 0;
      CALL_DRIVER(cuMemAddressReserve, &got, kPartBytes, 0, wanted, 0);
      is_in_place = got == wanted;
    }
    if (is_in_place) {
      return base;
    }
  }
  throw std::runtime_error("CUDA did not put the reservations side by side");
}

}  // namespace

std::shared_ptr<std::byte> map_cuda_parts(const std::vector<Part>& parts, bool reserved_apart) {
  int device = 0;
  must(cudaGetDevice(&device));
  const std::size_t bytes = parts.size() * kPartBytes;
  CUdeviceptr base = 0;
  if (reserved_apart) {
    base = reserve_apart(bytes);
  } else {
    CALL_DRIVER(cuMemAddressReserve, &base, bytes, 0, 0, 0);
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
