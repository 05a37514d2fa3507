// Serves many workers from one thread, each a gRPC endpoint with its own port, rank and clock.
//
//   fleet COUNT [FIRST_RANK WORLD_SIZE]   healthy ones
//   fleet FAULT...                        one for each fault of hostile.cc, from rank 1
//
// It prints one line with PORT,OFFSET_NS,DRIFT_PPM for each. It answers each line of input with the
// number of requests so far that came after their start, and ends with its input.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/proto_utils.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/system_clock.h"
#include "client/capture/common_window.h"
#include "client/transport/descriptors.h"
#include "tests/e2e/scale/endpoint.h"
#include "tests/e2e/scale/hostile.h"

namespace profctl::testing {
namespace {

constexpr int64_t kChunkNs = 100'000'000;
constexpr int64_t kLargeJobChunkNs = 1'000'000'000;
constexpr int64_t kStepNs = 50'000'000;

class Call;

struct Fleet {
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::map<std::string, const Endpoint*> endpoints;  // By the address that a client calls.
  std::multimap<int64_t, Call*> sleepers;            // By when they go on.
  std::map<const Endpoint*, int64_t> stops_ns;
  trace::ChunkEncoder encoder;
  Job job;
  // The job as Status tells of it, which has been running for an hour.
  const Job steady{MonotonicNs() - (72'000 * kStepNs), kStepNs};
  int streams = 0;
  std::atomic<int> late_requests = 0;
};

// One RPC, which waits for one thing at a time. It deletes itself at its end.
class Call {
 public:
  explicit Call(Fleet& fleet) : fleet_(fleet) {
    fleet.service.RequestCall(&context_, &stream_, fleet.queue.get(), fleet.queue.get(), this);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { fleet_.streams -= streaming_ ? 1 : 0; }

  void Proceed(bool ok) {
    if (next_ == nullptr) {
      delete this;
    } else if (ok) {
      (this->*std::exchange(next_, nullptr))();
    } else {
      Finish();
    }
  }

 private:
  using Step = void (Call::*)();

  void Accept() {
    new Call(fleet_);
    const auto found = fleet_.endpoints.find(context_.host());
    if (found == fleet_.endpoints.end()) return Refuse();
    endpoint_ = found->second;
    const std::string& fault = endpoint_->fault;
    if (fault == "gzip" || fault.ends_with("gzip_bomb"))
      context_.set_compression_algorithm(GRPC_COMPRESS_GZIP);
    Read();
  }

  void Read() {
    next_ = &Call::Answer;
    stream_.Read(&request_, this);
  }

  void Write(const Reply& reply, Step next) {
    const std::vector<grpc::Slice> slices(reply.repeats, grpc::Slice(reply.bytes));
    next_ = next;
    stream_.Write(grpc::ByteBuffer(slices.data(), slices.size()), this);
  }

  void Finish() {
    next_ = nullptr;
    stream_.Finish(grpc::Status::OK, this);
  }
  void Refuse() { stream_.Finish({grpc::StatusCode::UNIMPLEMENTED, ""}, this); }

  template <typename Request>
  Request Parse() {
    Request request;
    grpc::SerializationTraits<Request>::Deserialize(&request_, &request);
    return request;
  }

  void Answer() {
    const int64_t now_ns = MonotonicNs();
    const std::string& method = context_.method();
    if (endpoint_->fault == "stock_giant") {
      if (!method.ends_with("/Terminate")) return Refuse();
      Write(SpoilStatus("status_giant", {}), &Call::Finish);
    } else if (method.ends_with("/Clock")) {
      Write(SpoilClock(endpoint_->fault, endpoint_->ClockAt(now_ns), sequence_++), &Call::Read);
    } else if (method.ends_with("/Status")) {
      v1::StatusResponse response;
      endpoint_->Describe(*response.mutable_worker());
      AddSummaries(Parse<v1::StatusRequest>(), now_ns, response);
      Write(SpoilStatus(endpoint_->fault, response), &Call::Finish);
    } else if (method.ends_with("/Stop")) {
      fleet_.stops_ns[endpoint_] = now_ns;
      Write({}, &Call::Finish);
    } else if (method.ends_with("/Profile")) {
      const auto request = Parse<v1::ProfileRequest>();
      const int64_t start_ns =
          request.has_start_ns() ? endpoint_->TrueTimeOf(request.start_ns()) : now_ns;
      is_large_job_ = request.large_job();
      fleet_.late_requests += start_ns < now_ns ? 1 : 0;
      // A timed capture asks for more than its window, and the job has to fit in the window.
      using client::CommonWindow;
      const double seconds = request.opts().duration();
      const bool among_others = seconds * 1e9 > CommonWindow::kMaxDelayNs;
      const double spare = static_cast<double>(among_others ? CommonWindow::kMaxDelayNs
                                                            : CommonWindow::kMaxDelayOfFewNs) /
                           1e9;
      Begin(start_ns, seconds > spare ? seconds - spare : seconds);
    } else if (method.ends_with("/Snapshot")) {
      const double seconds = Parse<v1::SnapshotRequest>().last();
      Begin(now_ns - static_cast<int64_t>(seconds * 1e9), seconds);
    } else {
      Refuse();
    }
  }

  void AddSummaries(const v1::StatusRequest& request, int64_t now_ns,
                    v1::StatusResponse& response) const {
    if (request.summary_steps() == 0) return;
    const Job& job = fleet_.steady;
    const auto end =
        static_cast<int>((now_ns - request.summary_age_ns() - job.start_ns) / job.step_ns);
    response.mutable_summaries()->set_steps(
        job.Summarize(*endpoint_, end - static_cast<int>(request.summary_steps()), end));
    response.mutable_progress()->set_time_ns(endpoint_->ClockAt(now_ns));
  }

  // The first request places the job in time, and every window takes all of it in.
  void Begin(int64_t start_ns, double seconds) {
    const auto duration_ns = static_cast<int64_t>(seconds * 1e9);
    const int64_t step_ns = duration_ns / (Job::kSteps + 2);
    if (fleet_.streams++ == 0) fleet_.job = {start_ns + step_ns, step_ns};
    fleet_.stops_ns.erase(endpoint_);
    streaming_ = true;
    job_ = fleet_.job;
    sealed_ns_ = std::min(start_ns, job_.StartOf(-1));
    end_ns_ = std::max(start_ns + duration_ns, job_.StartOf(Job::kSteps + 1));
    SleepUntil(sealed_ns_, &Call::SendStart);
  }

  void SleepUntil(int64_t ns, Step next) {
    next_ = next;
    fleet_.sleepers.emplace(ns, this);
  }

  void SendStart() {
    v1::ProfileResponse response;
    v1::CaptureStarted& started = *response.mutable_started();
    started.set_capture_id(1);
    started.set_start_ns(endpoint_->ClockAt(sealed_ns_));
    endpoint_->Describe(*started.mutable_worker());
    if (context_.method().ends_with("/Snapshot")) started.mutable_flight()->mutable_opts();
    Write(SpoilResponse(endpoint_->fault, response), &Call::GoOn);
  }

  void GoOn() {
    const std::string& fault = endpoint_->fault;
    if (const std::optional<Reply> reply =
            Flood(fault, {sequence_, endpoint_->ClockAt(sealed_ns_)})) {
      ++sequence_;
      return Write(*reply, &Call::GoOn);
    }
    if (fault == "never_ends") {
      // In fast motion, so that a test need not wait. Any faster, and its clock is a minute ahead
      // before it has overrun.
      sealed_ns_ += 10 * kChunkNs;
      return SleepUntil(MonotonicNs() + kChunkNs, &Call::SendChunk);
    }
    if (const auto stop = fleet_.stops_ns.find(endpoint_); stop != fleet_.stops_ns.end()) {
      end_ns_ = std::min(end_ns_, stop->second);
    }
    if (sealed_ns_ < end_ns_) {
      sealed_ns_ = std::min(sealed_ns_ + (is_large_job_ ? kLargeJobChunkNs : kChunkNs), end_ns_);
      return SleepUntil(sealed_ns_, &Call::SendChunk);
    }
    v1::ProfileResponse response;
    response.mutable_ended()->set_end_ns(endpoint_->ClockAt(end_ns_));
    response.mutable_ended()->set_reason(v1::CaptureEnded::REASON_DEADLINE);
    if (is_large_job_)
      response.mutable_ended()->mutable_summaries()->set_steps(
          job_.Summarize(*endpoint_, 0, step_));
    Write(SpoilResponse(fault, response), &Call::Finish);
  }

  void SendChunk() {
    for (; step_ < Job::kSteps && job_.StartOf(step_ + 1) <= sealed_ns_; ++step_) {
      job_.Encode(*endpoint_, step_, fleet_.encoder);
    }
    trace::Chunk chunk = fleet_.encoder.Seal(endpoint_->ClockAt(sealed_ns_), WallNs());
    chunk.header.sequence = sequence_++;  // One encoder serves all.
    v1::ProfileResponse response;
    response.set_chunk(trace::WithChunkHeader(chunk.bytes, chunk.header));
    Write(SpoilResponse(endpoint_->fault, std::move(response)), &Call::GoOn);
  }

  Fleet& fleet_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_;
  Step next_ = &Call::Accept;  // Null while the call is finishing.
  const Endpoint* endpoint_ = nullptr;
  uint64_t sequence_ = 0;
  bool streaming_ = false;
  bool is_large_job_ = false;
  Job job_;
  int step_ = 0;
  int64_t sealed_ns_ = 0;
  int64_t end_ns_ = 0;
};

// Requests do not wait for all chunks that are due, since a real worker has a thread for its pings.
[[noreturn]] void Serve(Fleet& fleet) {
  // As with separate servers, no endpoint waits for another to accept a call.
  for (size_t i = 0; i < fleet.endpoints.size(); ++i) new Call(fleet);
  for (;;) {
    const int64_t wait_ns =
        fleet.sleepers.empty() ? kChunkNs : fleet.sleepers.begin()->first - MonotonicNs();
    const gpr_timespec deadline = wait_ns <= 0 ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
                                               : gpr_time_from_nanos(wait_ns, GPR_TIMESPAN);
    void* tag = nullptr;
    bool ok = false;
    if (fleet.queue->AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) {
      static_cast<Call*>(tag)->Proceed(ok);
    }
    if (!fleet.sleepers.empty() && fleet.sleepers.begin()->first <= MonotonicNs()) {
      fleet.sleepers.extract(fleet.sleepers.begin()).mapped()->Proceed(true);
    }
  }
}

std::deque<Endpoint> ReadEndpoints(const std::vector<std::string>& words) {
  std::deque<Endpoint> endpoints;
  int count = 0;
  if (words.empty() || !absl::SimpleAtoi(words[0], &count)) {
    for (const std::string& fault : words) endpoints.emplace_back(++count, words.size() + 1, fault);
    return endpoints;
  }
  int first = 0;
  int world_size = count;
  if (words.size() == 1 || (words.size() == 3 && absl::SimpleAtoi(words[1], &first) &&
                            absl::SimpleAtoi(words[2], &world_size))) {
    for (int i = 0; i < count; ++i) endpoints.emplace_back(first + i, world_size, "");
  }
  return endpoints;
}

int Main(const std::vector<std::string>& words) {
  std::deque<Endpoint> endpoints = ReadEndpoints(words);
  if (endpoints.empty()) {
    std::cerr << "Usage: fleet COUNT [FIRST_RANK WORLD_SIZE], or fleet FAULT...\n";
    return 2;
  }
  client::RaiseDescriptorLimit();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): as in the command, and there is no other thread yet.
  setenv("GRPC_EXPERIMENTS", "-event_engine_listener", /*replace=*/1);
  Fleet fleet;
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // It shares its cores with the command, and only faults need gRPC's optional filters.
  builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, endpoints[0].fault.empty() ? 1 : 0);
  for (Endpoint& endpoint : endpoints) {
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &endpoint.port);
  }
  builder.RegisterAsyncGenericService(&fleet.service);
  fleet.queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    std::cerr << "fleet: cannot serve; each endpoint takes two descriptors\n";
    return 1;
  }
  for (const Endpoint& endpoint : endpoints) {
    fleet.endpoints[absl::StrCat("127.0.0.1:", endpoint.port)] = &endpoint;
    std::cout << endpoint.port << ',' << endpoint.offset_ns << ',' << endpoint.drift_ppm << ' ';
  }
  std::cout << '\n' << std::flush;
  std::thread([&fleet] { Serve(fleet); }).detach();
  for (std::string line; std::getline(std::cin, line);)
    std::cout << fleet.late_requests << '\n' << std::flush;
  std::_Exit(0);
}

}  // namespace

}  // namespace profctl::testing

int main(int argc, char** argv) { return profctl::testing::Main({argv + 1, argv + argc}); }
