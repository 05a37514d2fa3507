#include "trace/file/wire_fields.h"

#include <gtest/gtest.h>

#include <string>

#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {
namespace {

template <typename Message>
bool IsAccepted(const std::string& bytes) {
  return VisitWireFields(bytes, *Message::descriptor(),
                         [](const auto* /*field*/, std::string_view /*content*/) { return true; });
}

TEST(WireFields, RefusesAPackedListInPieces) {
  v1::Progress progress;
  progress.add_recent_step_ns(5);
  const std::string piece = progress.SerializeAsString();
  EXPECT_TRUE(IsAccepted<v1::Progress>(piece));
  EXPECT_FALSE(IsAccepted<v1::Progress>(piece + piece));
}

TEST(WireFields, RefusesAMessageInPiecesButNotAListOfMessages) {
  v1::WorkerRecord with_message;
  with_message.mutable_progress()->add_recent_step_ns(5);
  const std::string message = with_message.SerializeAsString();
  EXPECT_TRUE(IsAccepted<v1::WorkerRecord>(message));
  EXPECT_FALSE(IsAccepted<v1::WorkerRecord>(message + message));

  v1::WorkerRecord with_entry;
  with_entry.add_sources()->set_name("sample");
  const std::string entry = with_entry.SerializeAsString();
  EXPECT_TRUE(IsAccepted<v1::WorkerRecord>(entry + entry));
}

}  // namespace
}  // namespace profctl::trace
