// The parts of the page's data that come from the summary alone.

#ifndef PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_
#define PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_

#include "analysis/report/lineup.h"
#include "analysis/report/page_json.h"
#include "analysis/summary/summary.h"

namespace profctl::analysis::report {

// As fields of the object that `json` has open.
void WriteSummaryData(const Summary& summary, const Lineup& lineup, PageJson& json);

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_SUMMARY_DATA_H_
