#include "agent/worker/description.h"

#include <sys/random.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

#include "agent/record/progress.h"
#include "agent/sources/nccl/communicators.h"
#include "agent/worker/identity.h"
#include "base/system_clock.h"
#include "base/text.h"
#include "base/version.h"
#include "profctl/v1/capture.pb.h"
#include "trace/file/messages.h"

namespace profctl::agent {
namespace {

uint64_t RandomId() {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  return static_cast<uint64_t>(WallNs()) ^ (static_cast<uint64_t>(getpid()) << 40);
}

void Describe(const trace::Milestone& milestone, int64_t now_ns, v1::Milestone& out) {
  out.set_number(milestone.number);
  out.set_entered_ns(now_ns - milestone.age_ns);
  if (!milestone.inside) out.set_exited_ns(now_ns - milestone.exit_age_ns);
  out.set_name(ToValidUtf8(milestone.name));
  out.set_group(ToValidUtf8(milestone.group));
  if (milestone.peer >= 0) out.set_peer(milestone.peer);
  out.set_longest_interval_ns(milestone.longest_interval_ns);
}

}  // namespace

void DescribeWorker(v1::Worker& worker) {
  static const uint64_t kInstanceId = RandomId();
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  const Identity identity = ReadIdentity();

  worker.set_host(ToValidUtf8(host));
  worker.set_pid(getpid());
  worker.set_instance_id(kInstanceId);
  worker.set_job(ToValidUtf8(identity.job));
  worker.set_role(ToValidUtf8(identity.role));
  if (identity.rank >= 0) worker.set_rank(identity.rank);
  if (identity.world_size >= 0) worker.set_world_size(identity.world_size);
  for (const auto& [name, ranks] : identity.groups) {
    v1::Group& group = *worker.add_groups();
    group.set_name(ToValidUtf8(name));
    trace::ToMessage(ranks, group);
  }
  // A group that is defined with no ranks is taken to have those that have entered it.
  for (const std::string& name : nccl::GroupsOfUnknownMembers(identity.world_size)) {
    worker.add_groups()->set_name(name);
  }
  worker.set_version(kVersion);
  v1::Origin& origin = *worker.mutable_origin();
  origin.set_master_port(identity.origin.master_port);
  origin.set_run(ToValidUtf8(identity.origin.run));
  origin.set_parent_pid(identity.origin.parent_pid);
}

void DescribeProgress(const Clock& clock, v1::Progress& progress, size_t recent_steps) {
  Progress read = ReadProgress(recent_steps);
  nccl::DropUnneededMilestones(read.collectives);
  const int64_t now_ns = clock.NowNs();
  progress.set_time_ns(now_ns);
  if (read.step) Describe(*read.step, now_ns, *progress.mutable_step());
  for (const trace::Milestone& entry : read.collectives) {
    Describe(entry, now_ns, *progress.add_collectives());
  }
  progress.set_steps_entered(read.steps_entered);
  progress.mutable_recent_step_ns()->Assign(read.recent_step_ns.begin(), read.recent_step_ns.end());
}

void DescribeSource(const trace::SourceInfo& source, v1::Source& out) {
  out.set_name(source.name);
  out.set_method(source.method.empty() ? "none" : source.method);
  out.set_note(ToValidUtf8(source.note));
  out.set_device(ToValidUtf8(source.device));
}

void DescribeDrops(const trace::Dropped& dropped, v1::Dropped& out) {
  out.set_buffers_full(dropped.buffers_full);
  out.set_too_deep(dropped.too_deep);
  out.set_slow_reader(dropped.slow_reader);
  out.set_gpu(dropped.gpu);
  out.set_out_of_order(dropped.out_of_order);
}

void DescribeThread(const trace::ThreadState& thread, v1::Thread& out) {
  out.set_tid(thread.tid);
  out.set_name(ToValidUtf8(thread.name));
  out.set_state(static_cast<v1::Thread::State>(thread.state));
  out.set_system_call(thread.system_call);
  out.set_native_stack(ToValidUtf8(thread.native_stack));
  out.set_python_stack(ToValidUtf8(thread.python_stack));
  out.set_holds_gil(thread.holds_gil);
  out.set_leads(thread.leads);
  for (const trace::OpenSpan& span : thread.open_spans) {
    v1::OpenSpan& added = *out.add_open_spans();
    added.set_name(ToValidUtf8(span.name));
    added.set_kind(static_cast<uint32_t>(span.kind));
    added.set_age_ns(span.age_ns);
    added.set_number(span.number);
    added.set_group(ToValidUtf8(span.group));
    if (span.peer >= 0) added.set_peer(span.peer);
  }
}

}  // namespace profctl::agent
