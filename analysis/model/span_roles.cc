#include "analysis/model/span_roles.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace profctl::analysis {
namespace {

// The first prefix that fits decides.
constexpr std::pair<std::string_view, SpanRole> kPrefixRoles[] = {
    {"aten::_local_scalar_dense", SpanRole::kDeviceWait},
    {"aten::nonzero", SpanRole::kDeviceWait},
    {"aten::equal", SpanRole::kDeviceWait},
    {"aten::", SpanRole::kOperator},
    {"triton_", SpanRole::kOperator},
    {"autograd::engine::evaluate_function", SpanRole::kBackward},
    {"_c10d_functional::wait_tensor", SpanRole::kCollectiveWait},
};

// "load_batch" and "LoadBatch" both give " load batch ".
std::string Words(std::string_view name) {
  std::string words = " ";
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_letter = absl::ascii_isalpha(name[i]);
    const bool starts = i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]);
    if ((!is_letter || starts) && words.back() != ' ') words += ' ';
    if (is_letter) words += absl::ascii_tolower(name[i]);
  }
  return words.back() == ' ' ? words : words + ' ';
}

SpanRole RoleByWords(std::string_view name) {
  constexpr size_t kMaxBytes = 96;
  if (name.size() > kMaxBytes) return SpanRole::kNone;
  const std::string words = Words(name);
  const auto has = [&words](std::initializer_list<std::string_view> any) {
    return std::ranges::any_of(
        any, [&](std::string_view word) { return absl::StrContains(words, word); });
  };
  if (words == " data " || words == " input " || words == " load " || has({" dataloader "}) ||
      (has({" data ", " batch", " input"}) &&
       has({" load", " read", " fetch", " next ", " get ", " wait"}))) {
    return SpanRole::kData;
  }
  if (words == " evaluation " || words == " evaluate " || words == " eval " ||
      words == " validation " || words == " validate ") {
    return SpanRole::kEvaluation;
  }
  // The word alone is not enough, since recomputing activations is called checkpointing too.
  const bool saves = words == " checkpoint " || words == " ckpt " ||
                     (has({" save ", " write "}) && has({" checkpoint", " ckpt ", " model "}));
  return saves ? SpanRole::kCheckpoint : SpanRole::kNone;
}

}  // namespace

SpanRole RoleOf(const trace::Name& name) {
  if (name.kind == trace::Kind::kGpuCall) {
    return absl::StrContains(name.text, "Synchronize") ? SpanRole::kDeviceWait : SpanRole::kNone;
  }
  if (name.kind != trace::Kind::kSpan && name.kind != trace::Kind::kPhase) return SpanRole::kNone;
  for (const auto& [prefix, role] : kPrefixRoles) {
    if (name.text.starts_with(prefix)) return role;
  }
  if (absl::EqualsIgnoreCase(name.text, "gc")) return SpanRole::kCollection;
  return RoleByWords(name.text);
}

Loader LoaderOf(std::string_view name) {
  if (absl::StrContains(name, "_SingleProcessDataLoaderIter")) return Loader::kSingleProcess;
  const bool has_workers = absl::StrContains(name, "_MultiProcessingDataLoaderIter");
  return has_workers ? Loader::kWorkers : Loader::kUnknown;
}

bool IsBackwardThread(std::string_view name) { return absl::StrContains(name, "pt_autograd_"); }

bool IsCudaThread(std::string_view name) {
  return name.starts_with("cuda-EvtHandlr") || IsBackwardThread(name);
}

}  // namespace profctl::analysis
