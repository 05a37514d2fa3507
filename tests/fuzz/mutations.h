// For each format, a change that keeps enough of its structure to get past the first checks:
// lengths and checksums are repaired, and columns are compressed again. Any bytes are safe to pass.

#ifndef PROFCTL_TESTS_FUZZ_MUTATIONS_H_
#define PROFCTL_TESTS_FUZZ_MUTATIONS_H_

#include <string>

#include "tests/fuzz/random.h"

namespace profctl::fuzz {

// Mutates any protobuf message, at any depth.
void MutateMessage(Random& random, std::string& message);

void MutateChunk(Random& random, std::string& chunk);

// Mutates chunks that each have their length before them.
void MutateChunks(Random& random, std::string& chunks);

void MutateCaptureFile(Random& random, std::string& file);

// Mutates HTTP/2 frames.
void MutateFrames(Random& random, std::string& bytes);

void MutateJson(Random& random, std::string& json);

void MutateHostList(Random& random, std::string& list);

// Compresses it, and now and then damages the result.
void Gzip(Random& random, std::string& bytes);

}  // namespace profctl::fuzz

#endif  // PROFCTL_TESTS_FUZZ_MUTATIONS_H_
