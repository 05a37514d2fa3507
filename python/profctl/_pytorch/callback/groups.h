// Names process groups and numbers their collectives, with what groups.py knows. Thread-safe.

#ifndef PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_GROUPS_H_
#define PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_GROUPS_H_

#include <atomic>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <utility>

#include "agent/bridge/bridge.h"

namespace profctl::pytorch {

// What a capture lacks. __init__.py has the same values.
enum Unseen : uint32_t { kUnseenCollectives = 1, kUnseenTransfers = 2, kUnseenWaits = 4 };
inline std::atomic<uint32_t> unseen = 0;

inline void NoteUnseen(Unseen what) {
  if ((unseen.fetch_or(what) & what) == 0) profctl_internal_wake_follower();
}

class Groups {
 public:
  void SetSuffix(const char* suffix) {
    const std::scoped_lock lock(mutex_);
    suffix_ = suffix;
    names_.clear();
  }

  void Rename(const std::string& in_c10d, const std::string& name) {
    const std::scoped_lock lock(mutex_);
    names_[in_c10d] = name;
  }

  std::string Name(const std::string& in_c10d) {
    const std::scoped_lock lock(mutex_);
    const auto found = names_.find(in_c10d);
    return (found != names_.end() ? found->second : in_c10d) + suffix_;
  }

  void MarkOlder(const std::string& group) {
    const std::scoped_lock lock(mutex_);
    older_.insert(group);
  }

  // By how much the transfers that groups.py saw have advanced a backend's counter.
  void SetSkipped(const std::string& group, const std::string& backend, int64_t count) {
    const std::scoped_lock lock(mutex_);
    counts_[{group, backend}].skipped_in_python = count;
  }

  // The same for a transfer that it did not see.
  void AddSkipped(const std::string& group, const std::string& backend, int64_t count) {
    const std::scoped_lock lock(mutex_);
    counts_[{group, backend}].skipped_here += count;
  }

  // The backend's own counter, if it has one.
  std::optional<int64_t> Counter(const std::string& group, const std::string& name,
                                 c10d::Backend& backend) {
    {
      const std::scoped_lock lock(mutex_);
      if (!counts_[{group, name}].has_counter) return std::nullopt;
    }
    try {
      // A backend that is written in Python takes the GIL here, so the mutex must be free.
      return static_cast<int64_t>(backend.getSequenceNumberForGroup());
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      counts_[{group, name}].has_counter = false;
      return std::nullopt;
    }
  }

  // The number of the collective that is being called, given the backend's counter. Without one,
  // only a group that has been watched from its start has numbers on which its members agree.
  std::optional<int64_t> Number(const std::string& group, const std::string& backend,
                                std::optional<int64_t> counter) {
    const std::scoped_lock lock(mutex_);
    Counts& counts = counts_[{group, backend}];
    if (counter) return *counter - counts.skipped_in_python - counts.skipped_here;
    if (older_.count(group) != 0) return std::nullopt;
    return counts.calls++;
  }

 private:
  struct Counts {
    bool has_counter = true;
    int64_t skipped_in_python = 0;
    int64_t skipped_here = 0;
    int64_t calls = 0;  // Only without a counter.
  };

  std::mutex mutex_;
  std::string suffix_;
  std::map<std::string, std::string> names_;
  std::set<std::string> older_;
  std::map<std::pair<std::string, std::string>, Counts> counts_;  // By group and backend.
};
inline Groups& groups = *new Groups;

}  // namespace profctl::pytorch

#endif  // PROFCTL_PYTHON_PROFCTL_PYTORCH_CALLBACK_GROUPS_H_
