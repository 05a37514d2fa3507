#include "agent/worker/identity.h"

#include <new>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "agent/record/event_record.h"
#include "agent/record/this_thread.h"
#include "base/mutex.h"
#include "profctl/c_api.h"

namespace profctl::agent {
namespace {

// These keep the message that describes a worker well under 1 MiB.
constexpr size_t kMaxNameBytes = 256;
constexpr size_t kMaxGroups = 256;
constexpr size_t kMaxMembers = 65536;

constinit Mutex mutex;

Identity& Current() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<Identity> identity;
  return *identity;
}

std::string Shorten(std::string_view text) {
  char bytes[kMaxNameBytes];
  return {bytes, CopyOrCut(text, sizeof bytes, bytes)};
}

void Update(std::string& field, const std::string& given, const std::string& fallback) {
  if (!given.empty() || field.empty()) field = Shorten(given.empty() ? fallback : given);
}

void Update(int32_t& field, int32_t given, int32_t fallback) {
  if (given >= 0 || field < 0) field = given >= 0 ? given : fallback;
}

bool DefineGroup(std::string_view name, const int32_t* ranks, size_t count) {
  const std::string group = Shorten(name);
  const MutexLock lock(mutex);
  auto& groups = Current().groups;
  size_t members = count;
  for (const auto& [other, its_ranks] : groups) members += other != group ? its_ranks.size() : 0;
  if (members > kMaxMembers || (groups.size() == kMaxGroups && !groups.contains(group))) {
    return false;
  }
  groups.insert_or_assign(group, std::vector<int32_t>(ranks, ranks + count));
  return true;
}

// A forked child may have inherited the mutex locked, and does not serve anyway.
template <typename Change>
bool TryChange(const Change& change) noexcept {
  if (InForkedChild()) return false;
  try {
    change();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace

Identity ReadIdentity() {
  const MutexLock lock(mutex);
  return Current();
}

void UpdateIdentity(const Identity& given, const Identity& fallback) {
  const MutexLock lock(mutex);
  Identity& identity = Current();
  Update(identity.job, given.job, fallback.job);
  Update(identity.role, given.role, fallback.role);
  Update(identity.rank, given.rank, fallback.rank);
  Update(identity.world_size, given.world_size, fallback.world_size);
  if (identity.origin.parent_pid == 0) identity.origin = fallback.origin;
}

}  // namespace profctl::agent

namespace agent = profctl::agent;

void profctl_set_rank(int32_t rank, int32_t world_size) noexcept {
  agent::TryChange([&] { agent::UpdateIdentity({.rank = rank, .world_size = world_size}); });
}

void profctl_set_role(profctl_text role) noexcept {
  agent::TryChange([&] { agent::UpdateIdentity({.role = std::string(agent::View(role))}); });
}

int profctl_define_group(profctl_text group, const int32_t* ranks, size_t count) noexcept {
  bool defined = false;
  agent::TryChange([&] { defined = agent::DefineGroup(agent::View(group), ranks, count); });
  return defined ? 1 : 0;
}
