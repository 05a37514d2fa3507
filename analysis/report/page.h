// The page's text before and after its data. embed_page.sh defines them from the files in page/.

#ifndef PROFCTL_ANALYSIS_REPORT_PAGE_H_
#define PROFCTL_ANALYSIS_REPORT_PAGE_H_

#include <string_view>

namespace profctl::analysis::report {

std::string_view PageBeforeData();
std::string_view PageAfterData();

}  // namespace profctl::analysis::report

#endif  // PROFCTL_ANALYSIS_REPORT_PAGE_H_
