#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/regression/formats.h"
#include "base/text.h"

namespace profctl::analysis {
namespace {

// XML has no way to write control characters, U+FFFE or U+FFFF, so they are spelled out.
std::string XmlText(std::string_view bytes) {
  return absl::StrReplaceAll(ToTerminalText(bytes), {{"&", "&amp;"},
                                                     {"<", "&lt;"},
                                                     {">", "&gt;"},
                                                     {"\"", "&quot;"},
                                                     {"\xef\xbf\xbe", "\\ufffe"},
                                                     {"\xef\xbf\xbf", "\\uffff"}});
}

std::string_view ElementOf(Outcome outcome, bool allow_partial) {
  if (outcome == Outcome::kPassed) return "system-out";
  if (outcome == Outcome::kFailed) return "failure";
  return outcome == Outcome::kInconclusive && allow_partial ? "skipped" : "error";
}

}  // namespace

std::string GateJunit(const GateResult& result, bool allow_partial) {
  std::map<std::string_view, size_t> counts;
  std::string cases;
  for (const CheckResult& check : result.checks) {
    const std::string_view element = ElementOf(check.outcome, allow_partial);
    ++counts[element];
    const std::string message = XmlText(check.message);
    absl::StrAppend(&cases, R"(    <testcase classname="profctl.check" name=")",
                    XmlText(check.name), "\" time=\"0\">\n      <", element);
    if (check.outcome != Outcome::kPassed) absl::StrAppend(&cases, " message=\"", message, "\"");
    absl::StrAppend(&cases, ">", message, "</", element, ">\n    </testcase>\n");
  }
  return absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n",
                      R"(  <testsuite name="profctl check" tests=")", result.checks.size(),
                      "\" failures=\"", counts["failure"], "\" errors=\"", counts["error"],
                      "\" skipped=\"", counts["skipped"], "\" time=\"0\">\n", cases,
                      "  </testsuite>\n</testsuites>\n");
}

}  // namespace profctl::analysis
