#include <string_view>

#include "client/transport/replies.h"
#include "profctl/v1/profiler.pb.h"
#include "tests/fuzz/require.h"
#include "tests/fuzz/targets.h"

namespace profctl::fuzz {

int FuzzReply(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto parses = [bytes](google::protobuf::Message&& reply) {
    const absl::Status status = client::ParseReply(bytes, reply);
    Require(status.ok() || (absl::IsDataLoss(status) && status.message().starts_with("a reply")),
            "a refusal says what is wrong with the reply", status.message());
    return status.ok();
  };
  parses(v1::StatusResponse());
  return parses(v1::ProfileResponse()) ? 0 : -1;
}

}  // namespace profctl::fuzz
