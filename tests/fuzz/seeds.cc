#include "tests/fuzz/seeds.h"

#include <string_view>

#include "convert/export/export.h"
#include "convert/import/import.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/text_format.h"
#include "profctl/v1/profiler.pb.h"
#include "profctl/v1/run_metadata.pb.h"
#include "profctl/v1/xspace.pb.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/records.h"
#include "tests/support/simulated_job.h"

namespace profctl::fuzz {
namespace {

using testing::FaultKind;
using testing::Topology;

std::string Simulated(Topology topology, FaultKind fault, int ranks) {
  const testing::JobSpec spec{.ranks = ranks,
                              .steps = 9,
                              .topology = topology,
                              .faults = {{fault, /*size=*/0.5}},
                              .step_ns = 15'000'000};
  const absl::Status simulated = testing::SimulateJob(spec, "seed.pctl").status();
  Require(simulated.ok(), "can simulate a job", simulated.message());
  return ReadFile("seed.pctl");
}

std::string Imported(const std::string& path) {
  const absl::Status imported = trace::Import({path}, "seed.pctl");
  Require(imported.ok(), "can import a seed", imported.message());
  return ReadFile("seed.pctl");
}

// Only the end is used, which keeps rounds quick.
std::string Exported(const std::string& path, std::string_view format) {
  trace::CaptureReader reader = trace::CaptureReader::Open(path).value();
  const trace::Selection selection{.workers = {0, 1}, .from_ns = reader.info().duration_ns * 3 / 4};
  Require(trace::Export(reader, selection, format, "seed").ok(), "can export a seed");
  return ReadFile("seed");
}

std::string FromText(const std::string& path, google::protobuf::Message&& message) {
  Require(google::protobuf::TextFormat::ParseFromString(ReadFile(path), &message), "parses", path);
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);  // Maps have no order otherwise.
    Require(message.SerializeToCodedStream(&coded), "can serialize", path);
  }
  return bytes;
}

// The first few of the first worker.
std::string ChunksOf(std::string_view capture) {
  std::string chunks;
  int left = 4;
  for (const LooseRecord& record : SplitRecords(capture)) {
    if (record.type == trace::RecordType::kChunk && record.worker == 0 && left-- > 0) {
      AppendSized(chunks, record.payload);
    }
  }
  return chunks;
}

}  // namespace

Seeds MakeSeeds(const std::string& root) {
  const std::string written = root + "/tests/fuzz/seeds/";
  const std::string capture = root + "/tests/e2e/compatibility/version1_capture.pctl";
  const std::string snapshot = root + "/tests/e2e/compatibility/version1_snapshot.pctl";
  Seeds seeds{
      .captures = {ReadFile(capture), ReadFile(snapshot), Imported(written + "kineto.json"),
                   Simulated(Topology::kData, FaultKind::kGc, 3),
                   Simulated(Topology::kPytorch, FaultKind::kInput, 2),
                   Simulated(Topology::kPipeline, FaultKind::kStage, 4),
                   Simulated(Topology::kUnmarked, FaultKind::kBlocked, 3)},
      .json = {ReadFile(written + "kineto.json"), ReadFile(written + "chrome.json"),
               Exported(capture, "chrome")},
      .xspaces = {FromText(written + "xspace.txtpb", v1::XSpace()), Exported(capture, "xspace")},
      .run_metadata = {FromText(written + "run_metadata.txtpb", v1::RunMetadata()),
                       Exported(capture, "runmetadata")},
      .replies = {FromText(written + "started.txtpb", v1::ProfileResponse()),
                  FromText(written + "threads.txtpb", v1::ProfileResponse())},
      .requests = MakeRequestSeeds(),
      .worker_lists = {"node1 node2 node3,node4", "gpu[1-4] login",
                       "node[01-16,20]:7470,host2 10.0.0.1:7471", "[::1]:7470,::1,[fe80::1]",
                       "rack[1-2]-n[8-11].example.com, a,a"},
      .host_files = {
          "\xef\xbb\xbf# The job\r\nnode1 slots=8\r\n\r\nnode2:7471 # spare\r\nnode1\r\n",
          "node[01-04]\n[::1]:7470\n10.0.0.1 slots=2 max_slots=4\n"}};
  for (const std::string& each : seeds.captures) seeds.chunks.push_back(ChunksOf(each));
  return seeds;
}

}  // namespace profctl::fuzz
