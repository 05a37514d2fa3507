#include "agent/record/site_table.h"

#include <algorithm>
#include <atomic>

#include "agent/record/record.h"

namespace profctl::agent {
namespace {

struct Site {
  trace::Kind kind;
  uint8_t size;
  char text[126];
};

constexpr uint32_t kMaxSites = 16384;

// Unused entries take no memory.
constinit Site sites[kMaxSites] = {};
constinit std::atomic<uint32_t> next_id = kFirstSiteCode;

}  // namespace

uint32_t RegisterSite(const trace::Name& name) {
  // Relaxed: the counter only hands out entries. The call site's id publishes an entry to other
  // threads, and a log's cursor to the drain.
  if (name.text.size() > sizeof(Site::text) ||
      next_id.load(std::memory_order_relaxed) >= kMaxSites) {
    return 0;
  }
  const uint32_t id = next_id.fetch_add(1, std::memory_order_relaxed);
  if (id >= kMaxSites) return 0;
  sites[id].kind = name.kind;
  sites[id].size = name.text.size();
  std::ranges::copy(name.text, sites[id].text);
  return id;
}

trace::Name SiteName(uint32_t id) {
  const Site& site = sites[id % kMaxSites];
  return {site.kind, {site.text, site.size}};
}

}  // namespace profctl::agent
