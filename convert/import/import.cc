#include "convert/import/import.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/version.h"
#include "convert/import/alignment.h"
#include "convert/import/common/sink.h"
#include "convert/import/inputs.h"
#include "convert/import/remarks.h"
#include "profctl/v1/capture_file.pb.h"

namespace profctl::trace {
namespace {

class Merge {
 public:
  Merge(ImportSink& sink, InputsRead read)
      : sink_(sink), named_files_(read.named_files), general_(std::move(read.remarks)) {}

  absl::Status Run(const std::optional<std::string>& step_span, CaptureWriter& writer) {
    RETURN_IF_ERROR(ChooseJob());
    KeepLatestOfEachProcess();
    KeepLatestCycles();
    std::ranges::stable_sort(kept_, {}, [this](uint32_t i) {
      const v1::Worker& worker = sink_.workers()[i].record->worker();
      return std::tuple(!worker.has_rank(), worker.rank(), std::string_view(worker.host()),
                        worker.pid());
    });
    const absl::StatusOr<Alignment> alignment = Align(sink_, kept_, step_span, numbering_);
    return alignment.ok() ? Write(*alignment, writer) : alignment.status();
  }

 private:
  const ImportedFile& FileOf(uint32_t worker) const {
    return sink_.files()[sink_.workers()[worker].file];
  }

  // Chooses the job of the first file named, or else of the newest.
  absl::Status ChooseJob() {
    const std::vector<ImportedFile>& files = sink_.files();
    std::map<size_t, std::set<std::string>> jobs;
    for (const ImportedWorker& worker : sink_.workers()) {
      std::set<std::string>& of_file = jobs[worker.file];
      // A worker that never answered has not said which job it is in.
      if (worker.record->has_start_ns()) of_file.insert(worker.record->worker().job());
    }
    const auto& [chosen, wanted] = *std::ranges::max_element(jobs, {}, [&](const auto& entry) {
      const bool named = entry.first < named_files_;
      return std::tuple(
          !entry.second.empty(), named,
          named ? -static_cast<int64_t>(entry.first) : files[entry.first].header->wall_ns());
    });
    const auto job_of = [&](size_t file) {
      return absl::StrCat("job \"", absl::StrJoin(jobs[file], "\" and \"").substr(0, 300), "\"");
    };
    std::vector<std::string> others;
    for (const auto& [file, its_jobs] : jobs) {
      if (std::ranges::includes(wanted, its_jobs)) continue;
      others.push_back(absl::StrCat(files[file].path, " is of ", job_of(file)));
      if (file < named_files_) {
        return absl::FailedPreconditionError(absl::StrCat(files[chosen].path, " is of ",
                                                          job_of(chosen), " and ", others.back(),
                                                          "; import one job's files at a time"));
      }
    }
    if (!others.empty()) {
      general_.notes.push_back(Skipped(others, absl::StrCat("not of ", job_of(chosen))));
    }
    for (uint32_t i = 0; i < sink_.workers().size(); ++i) {
      if (std::ranges::includes(wanted, jobs[sink_.workers()[i].file])) kept_.push_back(i);
    }
    return absl::OkStatus();
  }

  // A dump that was cut has lost its latest events, so a whole one is better even if it is older.
  void KeepLatestOfEachProcess() {
    const auto merit = [this](uint32_t i) {
      const ImportedWorker& worker = sink_.workers()[i];
      return std::tuple(worker.record->has_start_ns(), FileOf(i).losses.empty(),
                        worker.record->unavailable().empty(), worker.EndNs());
    };
    std::map<uint64_t, std::vector<uint32_t>> processes;
    std::erase_if(kept_, [&](uint32_t i) {
      const uint64_t id = sink_.workers()[i].record->worker().instance_id();
      if (id != 0) processes[id].push_back(i);
      return id != 0;
    });
    for (const auto& [id, copies] : processes) {
      const uint32_t best = *std::ranges::max_element(copies, {}, merit);
      kept_.push_back(best);
      std::vector<std::string> others;
      for (const uint32_t copy : copies) {
        if (copy != best) others.push_back(FileOf(copy).path);
      }
      if (others.empty()) continue;
      remarks_[best].notes.push_back(absl::StrCat(
          "this process is in ", copies.size(), " files; kept the latest that is most whole, ",
          FileOf(best).path, ", and left out ", ListSome(others, ", ")));
    }
  }

  // A profiler on a schedule leaves a file for each cycle. Files that are named are all kept.
  // Two containers may look like one process, but unlike cycles they overlap in time.
  void KeepLatestCycles() {
    const auto file_of = [this](uint32_t i) { return sink_.workers()[i].file; };
    const auto window = [this](uint32_t i) {
      const absl::int128 zero_ns = FileOf(i).header->wall_ns();
      return std::pair(zero_ns + sink_.workers()[i].StartNs(),
                       zero_ns + sink_.workers()[i].EndNs());
    };
    const auto merit = [&](uint32_t i) {
      return std::pair(FileOf(i).losses.empty(), window(i).second);
    };
    // By rank, or else by -1 and the process.
    std::map<std::pair<int32_t, std::string_view>, std::vector<uint32_t>> cycles;
    for (const uint32_t i : kept_) {
      const v1::Worker& worker = sink_.workers()[i].record->worker();
      if (!FileOf(i).is_one_of_a_series || file_of(i) < named_files_) continue;
      if (worker.has_rank()) {
        cycles[{worker.rank(), ""}].push_back(i);
      } else if (!FileOf(i).process.empty()) {
        cycles[{-1, FileOf(i).process}].push_back(i);
      }
    }
    std::set<uint32_t> left_out;
    for (const auto& [key, runs] : cycles) {
      const bool has_rank = key.first >= 0;
      const uint32_t best = *std::ranges::max_element(runs, {}, merit);
      const auto overlaps_best = [&](uint32_t run) {
        return run != best && window(run).first <= window(best).second &&
               window(best).first <= window(run).second;
      };
      if (!has_rank && std::ranges::any_of(runs, overlaps_best)) continue;
      std::vector<std::string> others;
      for (const uint32_t run : runs) {
        if (file_of(run) == file_of(best)) continue;
        left_out.insert(run);
        others.push_back(FileOf(run).path);
      }
      if (others.empty()) continue;
      remarks_[best].notes.push_back(absl::StrCat(
          has_rank ? "this rank has " : "this process has ", others.size() + 1,
          " traces; kept the latest that is most whole, ", FileOf(best).path, ", and left out ",
          ListSome(others, ", "), "; name a run's files to import that run"));
    }
    std::erase_if(kept_, [&](uint32_t i) { return left_out.contains(i); });
  }

  v1::FileHeader MergeHeaders(int64_t zero_wall_ns) const {
    v1::FileHeader merged;
    bool snapshot = true;
    for (const uint32_t worker : kept_) {
      const v1::FileHeader& header = *FileOf(worker).header;
      merged.MergeFrom(header);
      snapshot = snapshot && header.snapshot();
      const v1::TraceOpts& opts = header.opts();
      if (!opts.use_step_profiler() && !opts.use_kernel_profiler() &&
          !opts.use_extended_profiler() && !opts.use_gpu_profiler() &&
          !opts.use_sample_profiler()) {
        merged.mutable_opts()->set_use_step_profiler(true);
        merged.mutable_opts()->set_use_kernel_profiler(true);
      }
    }
    merged.set_writer_version(kVersion);
    merged.set_snapshot(snapshot);
    merged.set_imported(true);
    merged.clear_wanted_ranks();
    merged.set_time_ns(0);
    merged.set_wall_ns(zero_wall_ns);
    merged.clear_num_steps();
    return merged;
  }

  v1::WorkerRecord Ending(size_t index, const Placement& placement) {
    Remarks& own = remarks_[kept_[index]];
    const auto append = [](std::vector<std::string>& to, const std::vector<std::string>& more) {
      to.insert(to.end(), more.begin(), more.end());
    };
    // The summary joins the workers whose notes are equal, so this one has a source to itself.
    v1::WorkerRecord ending;
    if (!numbering_.note().empty()) {
      v1::Source& source = *ending.add_sources();
      source.set_name("steps");
      source.set_method("span");
      source.set_note(ToValidUtf8(numbering_.note()));
    }
    if (std::string note = numbering_.NoteOn(kept_[index]); !note.empty()) {
      own.notes.push_back(std::move(note));
    }
    if (!placement.note.empty()) own.notes.push_back(placement.note);
    if (told_files_.insert(sink_.workers()[kept_[index]].file).second) {
      append(own.notes, FileOf(kept_[index]).notes);
      append(own.losses, FileOf(kept_[index]).losses);
    }
    if (index == 0) {
      append(own.notes, general_.notes);
      append(own.losses, general_.losses);
    }
    if (placement.by) ending.set_alignment(static_cast<v1::WorkerRecord::Alignment>(*placement.by));
    for (const std::string& loss : own.losses) {
      v1::Unavailable& lost = *ending.add_unavailable();
      lost.set_name("some of the input");
      lost.set_reason(ToValidUtf8(loss));
    }
    if (!own.notes.empty()) {
      v1::Source& source = *ending.add_sources();
      source.set_name("import");
      source.set_method("files");
      source.set_note(ToValidUtf8(absl::StrJoin(own.notes, "; ")));
    }
    return ending;
  }

  absl::Status CopyChunk(const Record& record, uint32_t place, CaptureWriter& writer) {
    if (!numbering_.Changes(record.worker)) {
      writer.WriteChunk(place, record.payload);
      return absl::OkStatus();
    }
    const absl::StatusOr<std::string> chunk = numbering_.Rewrite(record.worker, record.payload);
    if (!chunk.ok()) {
      return absl::FailedPreconditionError(absl::StrCat("cannot number the steps of ",
                                                        FileOf(record.worker).path, ": ",
                                                        chunk.status().message()));
    }
    writer.WriteChunk(place, *chunk);
    return absl::OkStatus();
  }

  absl::Status Write(const Alignment& alignment, CaptureWriter& writer) {
    ASSIGN_OR_RETURN(RecordReader scratch, RecordReader::Open(sink_.scratch().working_path()));
    writer.WriteHeader(MergeHeaders(alignment.zero_wall_ns));
    std::map<uint32_t, uint32_t> places;
    for (uint32_t i = 0; i < kept_.size(); ++i) {
      places[kept_[i]] = i;
      writer.WriteWorker(i, {});
      WriteAllPings(i, alignment.placements[i].pings, writer);
    }
    while (const std::optional<Record> record = scratch.Next()) {
      const auto place = places.find(record->worker);
      if (place == places.end()) continue;
      if (record->type == RecordType::kChunk) {
        RETURN_IF_ERROR(CopyChunk(*record, place->second, writer));
      }
      if (v1::WorkerRecord update;
          record->type == RecordType::kWorker && update.ParseFromString(record->payload)) {
        writer.WriteWorker(place->second, update);
      }
    }
    if (!scratch.damage().empty()) {
      return absl::DataLossError(absl::StrCat("the scratch file ", scratch.damage()));
    }
    v1::FileFooter footer;
    for (uint32_t i = 0; i < kept_.size(); ++i) {
      writer.WriteWorker(i, Ending(i, alignment.placements[i]));
      if (FileOf(kept_[i]).interrupted) footer.set_interrupted(true);
    }
    return writer.Finish(footer);
  }

  ImportSink& sink_;
  const size_t named_files_;    // The sink's first so many files were named by the user.
  std::vector<uint32_t> kept_;  // Indices into the sink's workers.
  Remarks general_;             // The first worker carries these.
  std::map<uint32_t, Remarks> remarks_;
  std::set<size_t> told_files_;
  Numbering numbering_;
};

}  // namespace

absl::Status Import(const std::vector<std::string>& paths, const std::string& output,
                    const std::optional<std::string>& step_span) {
  ASSIGN_OR_RETURN(const std::vector<Input> inputs, ListInputs(paths, output));
  ASSIGN_OR_RETURN(CaptureWriter writer, CaptureWriter::Create(output));
  const absl::StatusOr<std::unique_ptr<ImportSink>> sink = ImportSink::Create(output);
  absl::StatusOr<InputsRead> read = sink.ok() ? ReadInputs(inputs, **sink) : sink.status();
  absl::Status merged =
      read.ok() ? Merge(**sink, *std::move(read)).Run(step_span, writer) : read.status();
  if (!merged.ok()) writer.Discard();
  return merged;
}

}  // namespace profctl::trace
