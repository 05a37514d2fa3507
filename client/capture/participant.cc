#include "client/capture/participant.h"

namespace profctl::client {

void Participant::Write(const v1::WorkerRecord& update) {
  record_.MergeFrom(update);
  // Only the file needs the groups and the summaries, which would take much memory here.
  if (update.worker().groups_size() > 0) {
    record_.mutable_worker()->mutable_groups()->DeleteSubrange(0, record_.worker().groups_size());
  }
  record_.clear_summaries();
  if (context_.writer != nullptr) context_.writer->WriteWorker(index_, update);
}

}  // namespace profctl::client
