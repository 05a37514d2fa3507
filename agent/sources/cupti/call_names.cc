#include "agent/sources/cupti/call_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace profctl::agent::cupti {

std::string_view CallName(const Library& library, CUpti_CallbackDomain domain, uint32_t id) {
  const char* given = nullptr;
  if (library.call_name(domain, id, &given) != CUPTI_SUCCESS || given == nullptr) return "";
  const std::string_view name = given;
  const size_t mark = name.rfind("_v");
  const bool versioned = mark != name.npos && mark + 2 < name.size() &&
                         std::ranges::all_of(name.substr(mark + 2), absl::ascii_isdigit);
  return versioned ? name.substr(0, mark) : name;
}

bool IsNoisyCall(std::string_view name) {
  constexpr std::string_view kPrefixes[] = {
      "__cudaPopCallConfiguration",
      "__cudaPushCallConfiguration",
      "__cudaGetKernel",
      "cuCtxGet",
      "cuCtxPopCurrent",
      "cuCtxPushCurrent",
      "cuCtxSetCurrent",
      "cuDeviceGet",
      "cuDevicePrimaryCtxGetState",
      "cuEventQuery",
      "cuFuncGet",
      "cuGetProcAddress",
      "cuKernelGet",
      "cuPointerGetAttribute",
      "cuStreamGet",
      "cuStreamIsCapturing",
      "cuStreamQuery",
      "cuThreadExchangeStreamCaptureMode",
      "cudaDeviceGet",
      "cudaEventQuery",
      "cudaFuncGet",
      "cudaGetDevice",
      "cudaGetDriverEntryPoint",
      "cudaGetLastError",
      "cudaPeekAtLastError",
      "cudaPointerGetAttributes",
      "cudaSetDevice",
      "cudaStreamGet",
      "cudaStreamIsCapturing",
      "cudaStreamQuery",
      "cudaThreadExchangeStreamCaptureMode",
  };
  return std::ranges::any_of(kPrefixes,
                             [name](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace profctl::agent::cupti
