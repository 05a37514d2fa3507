#include "agent/drain/packer.h"

#include <utility>

#include "agent/record/site_table.h"

namespace profctl::agent {

Packer::Packer(const Clock& clock, size_t chunk_bytes, Deliver deliver)
    : clock_(clock),
      chunk_bytes_(chunk_bytes),
      deliver_(std::move(deliver)),
      scale_(clock),
      sealed_ns_(clock.NowNs()) {}

uint32_t Packer::SiteIndex(uint32_t site) {
  if (site >= site_indices_.size()) site_indices_.resize(site + 1, kUnnamed);
  if (site_indices_[site] == kUnnamed) site_indices_[site] = encoder_.Intern(SiteName(site));
  return site_indices_[site];
}

void Packer::Begin(const trace::Name& name, trace::Args args, int64_t time_ns) {
  encoder_.Begin(encoder_.Intern(name), time_ns);
  encoder_.AddArgs(args);
}

void Packer::Instant(const trace::Name& name, trace::Args args, int64_t time_ns) {
  if (name.kind == trace::Kind::kDetail || name.kind == trace::Kind::kOffCpu) {
    encoder_.Annotation(encoder_.Intern(name), time_ns);
  } else {
    encoder_.Instant(encoder_.Intern(name), time_ns);
  }
  encoder_.AddArgs(args);
}

bool Packer::SealIfFull() {
  if (encoder_.size() < chunk_bytes_) return false;
  Seal();
  return true;
}

void Packer::Seal() {
  site_indices_.clear();
  sealed_ns_ = clock_.NowNs();
  deliver_(encoder_,
           [this, wall_ns = clock_.WallNs()] { return encoder_.Seal(sealed_ns_, wall_ns); });
}

}  // namespace profctl::agent
