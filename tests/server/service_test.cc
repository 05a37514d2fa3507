// The service as a plain gRPC client sees it, over a real connection.

#include <gmock/gmock.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>

#include "base/system_clock.h"
#include "profctl/grpc_service.h"
#include "profctl/profctl.h"
#include "profctl/v1/profiler.grpc.pb.h"

namespace profctl {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

std::shared_ptr<grpc::Channel> Connect(int port) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(1 << 20);
  return grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port),
                                   grpc::InsecureChannelCredentials(), arguments);
}

v1::ProfileRequest Request(double seconds) {
  v1::ProfileRequest request;
  request.mutable_opts()->set_duration(seconds);
  return request;
}

// A Profile call whose first message has been read.
class Capture {
 public:
  Capture(int port, const v1::ProfileRequest& request)
      : stub_(v1::Profiler::NewStub(Connect(port))), reader_(stub_->Profile(&context_, request)) {
    reader_->Read(&first_);
  }

  const v1::CaptureStarted& started() const { return first_.started(); }
  void Cancel() { context_.TryCancel(); }

  bool Stop(uint64_t id) {
    grpc::ClientContext context;
    v1::StopRequest request;
    request.set_capture_id(id);
    v1::StopResponse response;
    return stub_->Stop(&context, request, &response).ok() && response.stopped();
  }

  grpc::Status Shorten(uint64_t id, int64_t end_ns) {
    grpc::ClientContext context;
    v1::ShortenRequest request;
    request.set_capture_id(id);
    request.set_end_ns(end_ns);
    v1::ShortenResponse response;
    return stub_->Shorten(&context, request, &response);
  }

  // Reads the rest, merging it into `merged`.
  grpc::Status Finish() {
    for (v1::ProfileResponse response; reader_->Read(&response);) {
      merged.MergeFrom(response.run_metadata());
      ended.MergeFrom(response.ended());
    }
    return reader_->Finish();
  }

  v1::RunMetadata merged;
  v1::CaptureEnded ended;

 private:
  grpc::ClientContext context_;
  std::unique_ptr<v1::Profiler::Stub> stub_;
  std::unique_ptr<grpc::ClientReader<v1::ProfileResponse>> reader_;
  v1::ProfileResponse first_;
};

// Calls any method with one request, given as bytes.
grpc::StatusCode Call(int port, const std::string& method, const std::string& token,
                      const std::string& request = "") {
  grpc::ClientContext context;
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  grpc::CompletionQueue queue;
  const auto call = grpc::GenericStub(Connect(port)).PrepareCall(&context, method, &queue);
  const auto wait = [&queue] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const grpc::Slice slice(request);
  call->StartCall(nullptr);
  wait();
  call->WriteLast(grpc::ByteBuffer(&slice, 1), {}, nullptr);
  wait();
  for (grpc::ByteBuffer response; call->Read(&response, nullptr), wait();) response.Clear();
  grpc::Status status;
  call->Finish(&status, nullptr);
  wait();
  return status.error_code();
}

void ExpectTokenOnEveryProfilerCall(int port) {
  for (const char* name : {"Start", "Dump"}) {
    EXPECT_EQ(Call(port, std::string("/profctl.v1.Profiler/") + name, "wrong"),
              grpc::UNAUTHENTICATED);
  }
  for (const char* name : {"Profile", "Status", "Clock", "Stop"}) {
    const std::string method = std::string("/profctl.v1.Profiler/") + name;
    const std::string request =
        method.ends_with("Profile") ? Request(0.001).SerializeAsString() : "";
    EXPECT_EQ(Call(port, method, "", request), grpc::UNAUTHENTICATED) << method;
    EXPECT_EQ(Call(port, method, "wrong", request), grpc::UNAUTHENTICATED) << method;
    EXPECT_EQ(Call(port, method, "secret", request), grpc::OK) << method;
  }
}

TEST(Service, APlainClientGetsRunMetadataInPiecesThatMerge) {
  const Server server = Serve("127.0.0.1:0");
  Capture capture(server.port(), Request(3600));
  const int64_t before_ns = WallNs();
  PROFCTL_SPAN("open at the stop");
  for (int i = 0; i < 100'000; ++i) {
    PROFCTL_SPAN("work");
  }
  const int64_t after_ns = WallNs();
  EXPECT_FALSE(capture.Stop(capture.started().capture_id() + 1));
  EXPECT_TRUE(capture.Stop(capture.started().capture_id()));

  ASSERT_TRUE(capture.Finish().ok());
  EXPECT_EQ(capture.ended.reason(), v1::CaptureEnded::REASON_STOPPED);
  EXPECT_GT(capture.merged.ByteSizeLong(), 4U << 20);  // More than one message could hold.
  std::map<std::string, int> counts;
  for (const v1::DeviceStepStats& device : capture.merged.step_stats().dev_stats()) {
    for (const v1::NodeExecStats& node : device.node_stats()) {
      ++counts[node.node_name()];
      ASSERT_GT(node.all_start_nanos(), before_ns - 100'000'000);
      ASSERT_LT(node.all_start_nanos(), after_ns + 100'000'000);
    }
  }
  EXPECT_THAT(counts,
              UnorderedElementsAre(std::pair("work", 100'000), std::pair("open at the stop", 1)));
}

TEST(Service, ShortenMovesTheDeadlineOfItsOwnCaptureAndOnlyForward) {
  const Server server = Serve("127.0.0.1:0");
  Capture capture(server.port(), Request(3600));
  const uint64_t id = capture.started().capture_id();
  const int64_t end_ns = capture.started().start_ns() + 300'000'000;
  ASSERT_TRUE(capture.Shorten(id + 1, 0).ok());
  ASSERT_TRUE(capture.Shorten(id, end_ns).ok());
  ASSERT_TRUE(capture.Shorten(id, end_ns + 7'200'000'000'000).ok());

  ASSERT_TRUE(capture.Finish().ok());
  EXPECT_EQ(capture.ended.reason(), v1::CaptureEnded::REASON_DEADLINE);
  EXPECT_GE(capture.ended.end_ns(), end_ns);
}

TEST(Service, TraceOptsIsTensorFlowsOnTheWire) {
  v1::TraceOpts opts;
  ASSERT_TRUE(opts.ParseFromString(
      std::string("\x09\0\0\0\0\0\0\x04\x40\x10\x01\x18\x01\x20\x01\x28\x01\x30\x01", 19)));
  EXPECT_EQ(opts.duration(), 2.5);
  EXPECT_TRUE(opts.use_step_profiler() && opts.use_kernel_profiler() &&
              opts.use_extended_profiler() && opts.use_gpu_profiler() &&
              opts.use_sample_profiler());
}

TEST(Service, RefusesBadRequestsByName) {
  const Server server = Serve("127.0.0.1:0");
  for (const double seconds : {0.0, -1.0, 1e9, std::nan(""), HUGE_VAL}) {
    const grpc::Status status = Capture(server.port(), Request(seconds)).Finish();
    EXPECT_EQ(status.error_code(), grpc::INVALID_ARGUMENT);
    EXPECT_THAT(status.error_message(), HasSubstr("opts.duration"));
  }
  v1::ProfileRequest late = Request(1);
  late.set_start_ns(MonotonicNs() + 3'600'000'000'000);
  EXPECT_THAT(Capture(server.port(), late).Finish().error_message(), HasSubstr("start_ns"));
}

TEST(Service, NamesWhatItCannotGive) {
  const Server server = Serve("127.0.0.1:0");
  v1::ProfileRequest request = Request(0.001);
  request.mutable_config()->set_state("NVTX");
  (*request.mutable_config()->mutable_experimental())["verbose"] = "1";
  Capture capture(server.port(), request);
  std::vector<std::string> names;
  for (const v1::Unavailable& source : capture.started().unavailable())
    names.push_back(source.name());
  EXPECT_THAT(names, UnorderedElementsAre("state NVTX", "experimental verbose"));
  EXPECT_TRUE(capture.Finish().ok());
  EXPECT_EQ(capture.ended.reason(), v1::CaptureEnded::REASON_DEADLINE);
}

TEST(Service, ASecondCaptureIsBusyUntilTheFirstsStreamCloses) {
  const Server server = Serve("127.0.0.1:0");
  Capture first(server.port(), Request(3600));
  EXPECT_EQ(Capture(server.port(), Request(1)).Finish().error_code(), grpc::ALREADY_EXISTS);
  first.Cancel();
  while (IsRecording()) std::this_thread::yield();
  EXPECT_TRUE(Capture(server.port(), Request(0.001)).Finish().ok());
}

TEST(Service, GroupsTravelWithTheCapture) {
  const Server server = Serve("127.0.0.1:0");
  EXPECT_TRUE(DefineGroup("tp", {2, 3}));
  EXPECT_FALSE(DefineGroup("huge", std::vector<int>(100'000)));
  Capture capture(server.port(), Request(0.001));
  ASSERT_EQ(capture.started().worker().groups_size(), 1);
  EXPECT_THAT(capture.started().worker().groups(0).ranks(), ::testing::ElementsAre(2, 3));
  EXPECT_TRUE(capture.Finish().ok());
}

TEST(Service, ATokenGuardsEverythingButHealth) {
  const Server server = Serve({.listen = "127.0.0.1:0", .token = "secret"});
  ExpectTokenOnEveryProfilerCall(server.port());
  for (const char* version : {"v1", "v1alpha"}) {
    const std::string method =
        std::string("/grpc.reflection.") + version + ".ServerReflection/ServerReflectionInfo";
    EXPECT_EQ(Call(server.port(), method, ""), grpc::UNAUTHENTICATED);
    EXPECT_EQ(Call(server.port(), method, "secret"), grpc::OK);
  }
  EXPECT_EQ(Call(server.port(), "/grpc.health.v1.Health/Check", ""), grpc::OK);
}

TEST(Service, ChecksTheTokenOnAJobsOwnServerToo) {
  const GrpcService service({.token = "secret"});
  ASSERT_TRUE(service) << service.error();
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(service.get())
                          .BuildAndStart();
  ExpectTokenOnEveryProfilerCall(port);
}

size_t CountEntries(const char* folder) {
  const std::filesystem::directory_iterator entries(folder);
  return std::distance(begin(entries), end(entries));
}

size_t CountAgentsDescriptors() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "profctl-serve") return CountEntries((task.path() / "fd").c_str());
  }
  ADD_FAILURE() << "no thread serves";
  return 0;
}

[[maybe_unused]] size_t ResidentMib() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages >> 8;
}

// Returns the first reading within `limit`, or else the last. Buffers and idle threads are released
// only after a while.
size_t Settle(size_t (*read)(), size_t limit) {
  const int64_t until_ns = MonotonicNs() + 60'000'000'000;
  size_t reading = read();
  for (; reading > limit && MonotonicNs() < until_ns; reading = read()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return reading;
}

TEST(Service, MemoryThreadsAndDescriptorsAreLevelAfterAThousandCaptures) {
  const Server server = Serve("127.0.0.1:0");
  v1::ProfileRequest request = Request(3600);
  request.set_encoding(v1::ProfileRequest::ENCODING_CHUNKS);
  const auto run = [&](int captures) {
    for (int i = 0; i < captures; ++i) {
      Capture capture(server.port(), request);
      std::thread([i] {
        for (int n = 0; n < 1000; ++n) {
          PROFCTL_SPAN_DYNAMIC(std::to_string((i * 1000) + n));
          const AsyncSpan span = PROFCTL_ASYNC_SPAN("async");
        }
      }).join();
      ASSERT_TRUE(capture.Stop(0) && capture.Finish().ok());
    }
  };
  run(50);
  const size_t threads = CountEntries("/proc/self/task");
  const size_t descriptors = CountAgentsDescriptors();
#ifdef __SANITIZE_ADDRESS__  // It is slow, and holds freed memory back.
  run(100);
#else
  const size_t resident_mib = ResidentMib();
  run(1000);
  EXPECT_LE(Settle(ResidentMib, resident_mib + 12), resident_mib + 12);
#endif
  // The client's pools vary a little in size. A leak of one for each capture would be far more.
  EXPECT_LE(Settle([] { return CountEntries("/proc/self/task"); }, threads + 16), threads + 16);
  EXPECT_LE(Settle(CountAgentsDescriptors, descriptors + 16), descriptors + 16);
}

}  // namespace

}  // namespace profctl
