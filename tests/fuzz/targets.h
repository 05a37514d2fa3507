// What is fuzzed. Each has the shape of LLVMFuzzerTestOneInput: it returns 0 where the input got
// past the parser and -1 where it was refused, and aborts where a promise is broken.
// They keep their files in the current folder, and take over standard output. Not thread-safe.

#ifndef PROFCTL_TESTS_FUZZ_TARGETS_H_
#define PROFCTL_TESTS_FUZZ_TARGETS_H_

#include <cstddef>
#include <cstdint>

namespace profctl::fuzz {

// Runs a capture through the reader, the summary with its verdict, text and JSON, the report, and
// every export.
int FuzzCapture(const uint8_t* data, size_t size);

// Runs chunks that each have their length before them through one decoder.
int FuzzChunks(const uint8_t* data, size_t size);

// Runs a file through whichever importer takes it, and then the summary.
int FuzzImport(const uint8_t* data, size_t size);

// Uses the input as a worker's reply, compressed or not.
int FuzzReply(const uint8_t* data, size_t size);

// Uses the input as the frames that a client sends to a worker.
int FuzzRequests(const uint8_t* data, size_t size);

// Uses the input as the value of --workers, and as a host file.
int FuzzWorkerList(const uint8_t* data, size_t size);
int FuzzHostFile(const uint8_t* data, size_t size);

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_TARGETS_H_
