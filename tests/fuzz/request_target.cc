// What a client sends to a worker: HTTP/2 frames that follow the connection's preface.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "profctl/v1/profiler.pb.h"
#include "server/grpc/builtins.h"
#include "server/grpc/session.h"
#include "server/service/request.h"
#include "tests/fuzz/mutations.h"
#include "tests/fuzz/require.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"

namespace profctl::fuzz {
namespace {

enum FrameType : uint8_t {
  kDataFrame,
  kHeadersFrame,
  kResetFrame = 3,
  kSettingsFrame,
  kFrameTypes = 10
};
enum FrameFlag : uint8_t { kEndStream = 1, kEndHeaders = 4 };
constexpr size_t kFrameHeaderBytes = 9;
constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

std::string BigEndian(uint64_t number, int bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
  return out;
}

std::string Frame(uint8_t type, uint8_t flags, uint32_t stream, std::string_view payload) {
  return absl::StrCat(BigEndian(payload.size(), 3), BigEndian(type, 1), BigEndian(flags, 1),
                      BigEndian(stream, 4), payload);
}

std::string Prefixed(std::string_view message) {
  return absl::StrCat(BigEndian(message.size(), 5), message);
}

std::string CallFrames(uint32_t stream, std::string_view path, std::string_view data) {
  const std::string_view fields[][2] = {
      {":method", "POST"},   {":scheme", "http"},         {":path", path},
      {":authority", "a"},   {"authorization", "secret"}, {"content-type", "application/grpc"},
      {"grpc-timeout", "9S"}};
  std::string block;
  for (const auto& [name, value] : fields) {
    absl::StrAppend(&block, BigEndian(name.size(), 2), name, BigEndian(value.size(), 1), value);
  }
  return Frame(kHeadersFrame, kEndHeaders, stream, block) +
         Frame(kDataFrame, 0, stream, data.substr(0, 3)) +
         Frame(kDataFrame, kEndStream, stream, data.substr(3));
}

std::vector<std::string> SplitFrames(std::string_view bytes) {
  std::vector<std::string> frames;
  while (bytes.size() >= kFrameHeaderBytes) {
    size_t length = 0;
    for (const char byte : bytes.substr(0, 3)) length = (length << 8) | static_cast<uint8_t>(byte);
    bytes.remove_prefix(frames.emplace_back(bytes.substr(0, kFrameHeaderBytes + length)).size());
  }
  return frames;
}

std::vector<server::Method> MethodsThatDoNotWait() {
  using server::Call;
  using Kind = server::Method::Kind;
  const auto profile = [](const v1::ProfileRequest& request, Call&) {
    return server::ReadRequest(request, /*now_ns=*/1).status();
  };
  const auto echo = [](std::string_view request, Call& call) {
    call.Write(request);
    return request.size() % 4 == 3 ? absl::UnknownError(request) : absl::OkStatus();
  };
  std::vector<server::Method> methods = {
      {"/profctl.v1.Profiler/Profile", Kind::kUnary, server::Parsing<v1::ProfileRequest>(profile)},
      {"/profctl.v1.Profiler/Clock", Kind::kEachRequest, echo}};
  server::AddBuiltins(methods);
  return methods;
}

}  // namespace

Inputs MakeRequestSeeds() {
  v1::ProfileRequest profile;
  profile.mutable_opts()->set_duration(1);
  profile.set_start_ns(1000);
  const std::string questions = Prefixed("\x3a\x01*") + Prefixed("\x22\x13profctl.v1.Profiler");
  return {CallFrames(1, "/profctl.v1.Profiler/Profile", Prefixed(profile.SerializeAsString())) +
              CallFrames(3, "/grpc.health.v1.Health/Watch", Prefixed("\x0a\x01x")) +
              Frame(kResetFrame, 0, 3, BigEndian(8, 4)),
          CallFrames(1, "/profctl.v1.Profiler/Clock", Prefixed("") + Prefixed("%\xff\n")) +
              CallFrames(3, "/grpc.health.v1.Health/Check", Prefixed("")),
          CallFrames(1, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", questions)};
}

void MutateFrames(Random& random, std::string& bytes) {
  std::vector<std::string> frames = SplitFrames(bytes);
  if (frames.empty()) return;
  std::string& frame = random.Among(frames);
  std::string payload = frame.substr(kFrameHeaderBytes);
  std::string fields = frame.substr(3, kFrameHeaderBytes - 3);  // The type, flags and stream.
  switch (random.Below(8)) {
    case 0:
      fields[0] = static_cast<char>(random.Below(kFrameTypes));
      break;
    case 1:
      fields[1] = static_cast<char>(fields[1] ^ (1 << random.Below(6)));
      break;
    case 2:
      fields.back() = static_cast<char>(random.Below(40) | 1);
      break;
    case 3:
      payload.resize(random.Below(random.OneIn(8) ? 17000 : payload.size() + 8));
      break;
    case 4:
      MutateMessage(random, payload.erase(0, server::kMessagePrefixBytes));
      payload = Prefixed(payload);
      break;
    case 5:
      frames.insert(frames.begin() + static_cast<int64_t>(random.Below(frames.size())),
                    random.OneIn(8) ? random.Below(40) : 1, std::string(frame));
      bytes = absl::StrJoin(frames, "");
      return;
    default:
      if (!payload.empty()) random.Among(payload) = static_cast<char>(random.Bits());
  }
  frame = absl::StrCat(BigEndian(payload.size(), 3), fields, payload);
  bytes = absl::StrJoin(frames, "");
}

int FuzzRequests(const uint8_t* data, size_t size) {
  constexpr size_t kEnough = 4096;
  server::Dispatcher dispatcher(MethodsThatDoNotWait(), nullptr);
  server::Session session(dispatcher, [](std::string_view, std::string_view authorization) {
    return authorization == "secret" ? absl::OkStatus() : absl::UnauthenticatedError("no");
  });
  session.Receive(absl::StrCat(kPreface, Frame(kSettingsFrame, 0, 0, "")));
  std::string sent;
  const size_t piece = 1 + (size % 97);
  for (std::string_view rest(reinterpret_cast<const char*>(data), size); !rest.empty();) {
    session.Receive(rest.substr(0, piece));
    rest.remove_prefix(std::min(piece, rest.size()));
    session.Send(sent, sent.size() + kEnough);
  }
  Require(absl::StrJoin(SplitFrames(sent), "") == sent, "it sends whole frames");
  return session.over() ? -1 : 0;
}

}  // namespace profctl::fuzz
