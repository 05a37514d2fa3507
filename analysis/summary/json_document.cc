#include "analysis/summary/json_document.h"

#include <cmath>
#include <iterator>
#include <nlohmann/detail/conversions/to_chars.hpp>

namespace profctl::analysis {
namespace {

// Saved summaries are compared as text, so a double keeps one spelling from release to release. It
// is that of nlohmann's formatter, whose last digit sometimes differs from std::to_chars's.
void AppendDocumentDouble(std::string& out, double value) {
  if (!std::isfinite(value)) {
    out += "null";
    return;
  }
  char digits[64];
  out.append(digits, nlohmann::detail::to_chars(digits, std::end(digits), value));
}

}  // namespace

JsonWriter BeginDocument(size_t indent) {
  JsonWriter json({JsonStyle::Escape::kAscii, indent, AppendDocumentDouble});
  json.BeginObject().Field("schema", 1);
  return json;
}

}  // namespace profctl::analysis
