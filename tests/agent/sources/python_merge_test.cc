#include "agent/unwind/python_merge.h"

#include <gtest/gtest.h>

#include <string>

namespace profctl::agent {
namespace {

std::string Merge(const FrameList& native, const FrameList& python) {
  std::string storage;
  const FrameList merged = MergePythonFrames(native, python, storage);
  return std::string(merged.text) + (merged.whole ? "" : "...");
}

constexpr std::string_view kNative =
    "sin\n_TAIL_CALL_CALL\n_PyEval_EvalFrameDefault\nmap_next\n_PyEval_EvalFrameDefault\nmain\n";

TEST(PythonMergeTest, ReplacesAllFromTheInnermostLoopToTheOutermost) {
  EXPECT_EQ(Merge({kNative}, {"f\ng\n"}), "sin\nf\ng\nmain\n");
  EXPECT_EQ(Merge({"_PyEval_EvalFrameDefault\nmain\n"}, {"f\n"}), "f\nmain\n");
}

TEST(PythonMergeTest, NothingFollowsThePythonFramesIfEitherListIsCutShort) {
  EXPECT_EQ(Merge({kNative, false}, {"f\n"}), "sin\nf\n...");
  EXPECT_EQ(Merge({kNative}, {"f\n", false}), "sin\nf\n...");
}

TEST(PythonMergeTest, KeepsThePythonFramesWhereUnwindingReachedNoLoop) {
  EXPECT_EQ(Merge({"kernel\n", false}, {"f\n"}), "kernel\nf\n...");
  EXPECT_EQ(Merge({"", false}, {"f\n"}), "f\n...");
}

}  // namespace
}  // namespace profctl::agent
