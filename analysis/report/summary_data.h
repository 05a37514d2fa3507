// The parts of the page's data that come from the summary alone.

#ifndef PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_
#define PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_

#include "analysis/report/shown_workers.h"
#include "analysis/summary/summary.h"
#include "base/json_writer.h"

namespace profctl::analysis::report {

// Adds fields to the object that `json` has open.
void WriteSummaryData(const Summary& summary, const ShownWorkers& shown, JsonWriter& json);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_
