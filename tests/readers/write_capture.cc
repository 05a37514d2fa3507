// Writes the capture that a script on standard input describes. captures.py makes the scripts.
//
//   write_capture FILE < SCRIPT
//
// Each line is a command. TEXT is an "x" and then hex digits, and ARGS is any number of
// `TEXT i|u|d|b|s VALUE`.
//
//   worker RANK START END OFFSET DROPPED     unreachable TEXT
//   job WORKER TEXT                          group WORKER TEXT RANK...
//   chunk WORKER TIME, followed by these:
//     track ID TID TEXT SCHEDULED REOPENED START     begin KIND TEXT TIME ARGS     end TIME seal

#include <cstdint>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "absl/strings/escaping.h"
#include "profctl/v1/capture_file.pb.h"
#include "tests/support/capture_builder.h"

namespace profctl::testing {
namespace {

class Line {
 public:
  // Returns false at the end of the script.
  bool Next() {
    std::string text;
    if (!std::getline(std::cin, text)) return false;
    words_ = std::istringstream(text);
    return true;
  }

  bool empty() const { return words_.eof(); }

  std::string Word() {
    std::string word;
    if (!(words_ >> word)) throw std::runtime_error("too few words: " + words_.str());
    return word;
  }

  int64_t Number() { return std::stoll(Word()); }

  std::string Text() {
    std::string bytes;
    if (!absl::HexStringToBytes(Word().substr(1), &bytes)) {
      throw std::runtime_error("bad text: " + words_.str());
    }
    return bytes;
  }

 private:
  std::istringstream words_;
};

std::string ReadArgs(Line& line) {
  std::string args;
  while (!line.empty()) {
    const std::string key = line.Text();
    const std::string type = line.Word();
    if (type == "i") trace::AppendArg(args, {key, line.Number()});
    if (type == "u") trace::AppendArg(args, {key, uint64_t{std::stoull(line.Word())}});
    if (type == "d") trace::AppendArg(args, {key, std::stod(line.Word())});
    if (type == "b") trace::AppendArg(args, {key, line.Number() != 0});
    if (type == "s") trace::AppendArg(args, {key, std::string_view(line.Text())});
  }
  return args;
}

void FillChunk(trace::ChunkEncoder& chunk) {
  for (Line line; line.Next();) {
    const std::string command = line.Word();
    if (command == "track") {
      const auto id = static_cast<uint64_t>(line.Number());
      const auto tid = static_cast<uint32_t>(line.Number());
      const std::string name = line.Text();
      const bool scheduled = line.Number() != 0;
      const int64_t reopened = line.Number();
      chunk.StartSegment({id, tid, name, scheduled}, reopened, line.Number());
    } else if (command == "begin") {
      const auto kind = static_cast<trace::Kind>(line.Number());
      const uint32_t name = chunk.Intern({kind, line.Text()});
      if (trace::IsInstant(kind)) {
        chunk.Instant(name, line.Number());
      } else {
        chunk.Begin(name, line.Number());
      }
      chunk.AddArgs(trace::Args(ReadArgs(line)));
    } else if (command == "end") {
      chunk.End(line.Number());
    } else if (command == "seal") {
      return;
    } else {
      throw std::runtime_error("no such command in a chunk: " + command);
    }
  }
}

void WriteCapture(const std::string& path) {
  CaptureBuilder builder(path);
  uint32_t workers = 0;
  for (Line line; line.Next();) {
    const std::string command = line.Word();
    v1::WorkerRecord record;
    if (command == "worker") {
      const auto rank = static_cast<int>(line.Number());
      const int64_t start_ns = line.Number();
      const int64_t end_ns = line.Number();
      builder.AddWorker(rank, start_ns, end_ns, line.Number());
      record.mutable_dropped()->set_buffers_full(line.Number());
      builder.writer().WriteWorker(workers++, record);
    } else if (command == "unreachable") {
      record.set_address(line.Text());
      record.set_status(v1::WorkerRecord::STATUS_UNREACHABLE);
      record.set_message("the connection was refused");
      builder.writer().WriteWorker(workers++, record);
    } else if (command == "job") {
      const auto worker = static_cast<uint32_t>(line.Number());
      record.mutable_worker()->set_job(line.Text());
      builder.writer().WriteWorker(worker, record);
    } else if (command == "group") {
      const auto worker = static_cast<uint32_t>(line.Number());
      v1::Group& group = *record.mutable_worker()->add_groups();
      group.set_name(line.Text());
      while (!line.empty()) group.add_ranks(static_cast<int32_t>(line.Number()));
      builder.writer().WriteWorker(worker, record);
    } else if (command == "chunk") {
      const auto worker = static_cast<uint32_t>(line.Number());
      builder.AddChunk(worker, line.Number(), FillChunk);
    } else {
      throw std::runtime_error("no such command: " + command);
    }
  }
  builder.Finish();
}

}  // namespace
}  // namespace profctl::testing

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_capture FILE < SCRIPT\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  profctl::testing::WriteCapture(argv[1]);
  return 0;
}
