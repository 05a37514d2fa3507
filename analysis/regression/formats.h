// The result of a diff or a check, for people and for programs. The JSON is a public interface:
// add to it, and never change a field.

#ifndef PROFCTL_ANALYSIS_REGRESSION_FORMATS_H_
#define PROFCTL_ANALYSIS_REGRESSION_FORMATS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "analysis/regression/gate.h"

namespace profctl::analysis {

// These list at most `top` ops.
std::string GateText(const GateResult& result, size_t top);
std::string GateMarkdown(const GateResult& result, size_t top);

// Whether a file that begins with `leading` is one that GateMarkdown wrote.
bool IsGateMarkdown(std::string_view leading);

// A test case for each check. With `allow_partial` an inconclusive one is skipped, and otherwise it
// is an error, so that the file agrees with the exit code.
std::string GateJunit(const GateResult& result, bool allow_partial);

std::string GateJson(const GateResult& result);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_REGRESSION_FORMATS_H_
