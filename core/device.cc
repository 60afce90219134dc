#include "reel/core/device.h"

#include <ostream>

#include <absl/strings/numbers.h>

#include "reel/core/internal/cuda_context.h"

namespace reel {

Device Device::Best() { return Cuda().available() ? Cuda() : Cpu(); }

std::optional<Device> Device::Parse(std::string_view text) {
  if (text == "auto") return Best();
  if (text == "cpu") return Cpu();
  if (text == "cuda") return Cuda();
  constexpr std::string_view kPrefix = "cuda:";
  int index = 0;
  if (text.starts_with(kPrefix) &&
      absl::SimpleAtoi(std::string(text.substr(kPrefix.size())), &index) && index >= 0) {
    return Cuda(index);
  }
  return std::nullopt;
}

std::string Device::ToString() const {
  return is_cuda() ? "cuda:" + std::to_string(cuda_index_) : "cpu";
}

std::string Device::WhyUnavailable() const {
  if (!is_cuda()) return "";
#ifdef REEL_WITH_CUDA
  return internal::CudaContext::WhyUnavailable(cuda_index_);
#else
  return "this build of Reel has no CUDA support";
#endif
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.ToString(); }

}  // namespace reel
