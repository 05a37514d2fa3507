#include "agent/sources/source.h"

namespace profctl::agent {

std::span<const SourceEntry> SourceTable() { return {}; }

}  // namespace profctl::agent
