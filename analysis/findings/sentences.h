// Puts findings into words.

#ifndef PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_
#define PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_

#include <cstdint>
#include <string>

#include "analysis/verdict.h"
#include "trace/model/capture_info.h"

namespace profctl::analysis {

std::string DescribeFinding(const trace::CaptureInfo& info, const Verdict& verdict,
                            const Finding& finding);

// "since step 40,210, 12 minutes ago"
std::string DescribeOnset(const trace::CaptureInfo& info, const Onset& onset);

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_FINDINGS_SENTENCES_H_
