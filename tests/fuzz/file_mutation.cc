#include <vector>

#include "tests/fuzz/mutations.h"
#include "tests/fuzz/records.h"
#include "tests/fuzz/values.h"

namespace profctl::fuzz {

void MutateCaptureFile(Random& random, std::string& file) {
  using trace::RecordType;
  std::vector<LooseRecord> records = SplitRecords(file);
  const size_t choice = random.Below(40);
  if (records.empty() || choice == 0) return MutateBytes(random, file);
  if (choice == 1) {
    MutateOrder(random, records);
  } else if (choice == 2) {
    LooseRecord& record = random.Among(records);
    record.worker = random.Below(5);
    if (random.OneIn(3)) record.type = static_cast<RecordType>(random.Below(7));
  } else {
    // By type, since nearly all records are chunks.
    constexpr RecordType kMix[] = {RecordType::kHeader, RecordType::kWorker, RecordType::kWorker,
                                   RecordType::kWorker, RecordType::kPings,  RecordType::kChunk,
                                   RecordType::kChunk,  RecordType::kChunk,  RecordType::kChunk};
    const RecordType type = random.OneIn(40) ? RecordType::kFooter : random.Among(kMix);
    std::vector<std::string*> payloads;
    for (LooseRecord& record : records) {
      if (record.type == type) payloads.push_back(&record.payload);
    }
    if (payloads.empty()) return;
    (type == RecordType::kChunk ? MutateChunk : MutateMessage)(random, *random.Among(payloads));
  }
  file = trace::FilePreamble();
  for (const auto& [type, worker, payload] : records) {
    trace::AppendRecord(file, {type, worker, payload});
  }
}

}  // namespace profctl::fuzz
