#include "agent/description.h"

#include <sys/random.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

#include "agent/identity.h"
#include "agent/progress.h"
#include "profctl/v1/capture.pb.h"
#include "trace/system_clock.h"
#include "trace/text.h"
#include "trace/version.h"

namespace profctl::agent {
namespace {

uint64_t RandomId() {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  return static_cast<uint64_t>(trace::WallNs()) ^ (static_cast<uint64_t>(getpid()) << 40);
}

void Describe(const Progress::Entry& entry, int64_t now_ns, v1::Milestone& out) {
  const trace::Milestone& milestone = entry.milestone;
  out.set_number(milestone.number);
  out.set_entered_ns(now_ns - milestone.age_ns);
  if (!milestone.inside) out.set_exited_ns(now_ns - entry.exit_age_ns);
  out.set_name(trace::ToValidUtf8(milestone.name));
  out.set_group(trace::ToValidUtf8(milestone.group));
  if (milestone.peer >= 0) out.set_peer(milestone.peer);
}

}  // namespace

void DescribeWorker(v1::Worker& worker) {
  static const uint64_t kInstanceId = RandomId();
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  const Identity identity = ReadIdentity();

  worker.set_host(trace::ToValidUtf8(host));
  worker.set_pid(getpid());
  worker.set_instance_id(kInstanceId);
  worker.set_job(trace::ToValidUtf8(identity.job));
  worker.set_role(trace::ToValidUtf8(identity.role));
  if (identity.rank >= 0) worker.set_rank(identity.rank);
  if (identity.world_size >= 0) worker.set_world_size(identity.world_size);
  for (const auto& [name, ranks] : identity.groups) {
    v1::Group& group = *worker.add_groups();
    group.set_name(trace::ToValidUtf8(name));
    group.mutable_ranks()->Assign(ranks.begin(), ranks.end());
  }
  worker.set_version(trace::kVersion);
}

void DescribeProgress(const Clock& clock, v1::Progress& progress) {
  const Progress read = ReadProgress();
  const int64_t now_ns = clock.NowNs();
  progress.set_time_ns(now_ns);
  if (read.step) Describe(*read.step, now_ns, *progress.mutable_step());
  for (const Progress::Entry& entry : read.collectives) {
    Describe(entry, now_ns, *progress.add_collectives());
  }
}

}  // namespace profctl::agent
