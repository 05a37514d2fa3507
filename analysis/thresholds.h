// Every threshold by which the job model and the findings decide something, with its reason. A
// share is of the mean step unless it says otherwise. docs/concepts/blame.md and
// docs/guides/hang.md explain the rules.

#ifndef PROFCTL_ANALYSIS_THRESHOLDS_H_
#define PROFCTL_ANALYSIS_THRESHOLDS_H_

#include <cstddef>
#include <cstdint>

namespace profctl::analysis {

// Waits that are not recorded

// A thread that is idle for less may only be between two calls.
inline constexpr int64_t kLeastWaitNs = 200'000;
// A thread goes on within this share of a wait's length, even if it must first get a CPU.
inline constexpr double kResumeShare = 0.25;
// An operator that only launches kernels takes tens of microseconds. This long, it has waited.
inline constexpr int64_t kLongOperatorNs = 500'000;
// What starts so soon after the thing before it ended was queued behind that.
inline constexpr int64_t kBackToBackNs = 50'000;
// A span stands for a collective if the workers' starts of it are closer together, by this many
// times the spread of their ends, once they leave it. Of several, the lesser ones are chance.
inline constexpr double kUnmarkedWaitEvening = 1.5;
inline constexpr double kLesserUnmarkedWait = 0.1;

// GPUs

// Kernels that follow each other on a stream are a few microseconds apart.
inline constexpr int64_t kKernelGapNs = 10'000;
// A launch reaches the GPU, and the end of a kernel reaches the host, within this time.
inline constexpr int64_t kGpuLatencyNs = 100'000;
// A stream with less than this share of the busiest one's work does not set the GPU's pace.
inline constexpr double kMinorStreamShare = 0.05;
// A step with less than this share of the usual launches was not finished when the capture ended.
inline constexpr double kFinishedStepShare = 0.9;
// A host that waits for room in the launch queue for this share of the time is ahead of its GPU.
inline constexpr double kFullQueueShare = 0.1;
// Without kernels, a GPU that seems to lose less than this share of what the worst one does may
// only be overlapping less of its work.
inline constexpr double kLesserGpu = 0.5;
// A GPU is throttled if more than this share of its readings say so. Short brakes are normal.
inline constexpr double kThrottledShare = 0.5;

// Trusting the model

// With fewer steps, noise cannot be measured: only a glaring straggler is found, and no job is
// healthy. One step cannot tell a straggler from a pause.
inline constexpr size_t kEnoughSteps = 5;
inline constexpr size_t kFewestSteps = 2;
// A job is called healthy only if a delay of this share would have been seen. The replay with no
// edit must also come this close to the measured time.
inline constexpr double kResolution = 0.05;
// Waits with no known cause could hide a culprit from this share on. Below it, they are the
// ordinary latency of transfers and of the GPU's driver.
inline constexpr double kUnexplainedWaitShare = 0.25;
// Ranks whose steps end within this share of each other wait for each other somewhere.
inline constexpr double kLockstep = 0.1;
// A step at the capture's edge is a stall if it is so many times the longest whole one, and this
// share of the capture.
inline constexpr int64_t kCutStepFactor = 3;
inline constexpr double kCutStepShare = 0.1;
// A later stretch of a long capture is judged if it is slower than the first by this share.
inline constexpr double kSlowerStretch = 0.02;

// What is worth a finding

// Anything less is not worth mending, and is within the noise of the quietest jobs.
inline constexpr double kLeastCost = 0.04;
// Healthy ranks on CPUs differ by up to 8% for minutes, through page faults and the scheduling of
// their own threads. So preemption needs this cost, and so does work unless the blamed span takes
// so many times as long as elsewhere.
inline constexpr double kLeastDiffuseCost = 0.1;
inline constexpr double kDistinctFactor = 1.5;
// A stall of so many steps is worth telling though it costs little on average.
inline constexpr int64_t kLongStallSteps = 5;
inline constexpr double kLeastLongStallCost = 0.01;
// A snapshot is taken for a stall, so one of kLongStallSteps and this long is always told.
inline constexpr int64_t kSnapshotStallNs = 100'000'000;
// Any busy machine takes a CPU away now and then, from one rank after another.
inline constexpr double kLeastPreemptionCost = 0.25;
// Ranks that share a GPU or a core also take turns being late, in no one span.
inline constexpr double kLeastUnplacedCost = 0.15;
// Waiting for data is a fault from the first share on if the thread computes otherwise. Loading
// that computes, or a thread that mostly sleeps anyway, needs the second.
inline constexpr double kLeastDataWait = 0.05;
inline constexpr double kLeastDataTime = 0.3;
// A loader with time to spare has finished its batches when the next is asked for. One with this
// share of its workers busy then is at its limit.
inline constexpr double kBusyLoader = 0.4;
// At least this share of those must hold the step up.
inline constexpr double kExposedDataShare = 0.5;
// The input is to blame if more than this share of the peers wait for it. A rank that waits this
// many times as long as the others is a straggler besides.
inline constexpr double kInputBoundPeers = 0.75;
inline constexpr double kUnusualDataWait = 1.5;

// Stragglers

// Four standard errors of a difference between two medians are about this many deviations over the
// root of the number of steps.
inline constexpr double kChanceDeviations = 7;
// Most ranks are slow, and not one rank lucky, if a gap of this share parts them from the rest.
inline constexpr double kMajorityGap = 0.1;
// The step at this quantile is ordinary even where a fault strikes every other one.
inline constexpr double kOrdinaryQuantile = 0.25;
// A fault lasts if that step still has this share of its median.
inline constexpr double kLastingShare = 1.0 / 3;
// A step within so many deviations of a lasting fault has that fault and ordinary noise.
inline constexpr int64_t kTypicalDeviations = 3;
// A step with less than this share of a lasting fault is no example of it.
inline constexpr double kExampleShare = 0.25;
// A rank is slow only between some collectives if it loses there this many times what it loses in
// the whole step.
inline constexpr int64_t kLocalFaultFactor = 2;
// A pipeline's stages work at the same time, for at least this share of the lighter one's work.
inline constexpr double kStageOverlap = 0.25;
// A transfer is slow if it takes this share longer than on the peers, and this share of a step.
// Those who slept in a collective leave it a little later than the one who came last.
inline constexpr double kSlowTransfer = 0.25;
inline constexpr double kLeastTransferExcess = 0.001;
// A slow link's ranks lose at least this share of what the worst of them loses.
inline constexpr double kSlowLinkShare = 0.7;

// Faults that come and go

// A pause is so many deviations long. Anything under the second is what any thread suffers.
inline constexpr int64_t kPauseDeviations = 5;
inline constexpr int64_t kLeastPauseNs = 500'000;
// Work that differs between ranks by this share of itself in every step is uneven, and no noise.
// A pause within it must be so many deviations long.
inline constexpr double kUnevenWork = 0.06;
inline constexpr int64_t kUnevenPauseDeviations = 10;
// What strikes at most this share of the steps is a stall.
inline constexpr double kRareShare = 0.1;
// All ranks stall together if their own time doubles, and grows by this share.
inline constexpr double kCommonStall = 0.5;
// Pauses under this share of the typical one have another cause.
inline constexpr double kSmallerPause = 1.0 / 3;
// Ranks are slow together, and do not take turns, if each is in this share of the slow steps.
inline constexpr double kTogetherShare = 0.75;
// A rank that loses less than this share of what the worst one does has another fault, or noise.
inline constexpr double kLesserCulprit = 0.3;

// Explanations

// The blamed span is the deepest that holds the first share of the extra time, or else the second.
// The GPU, collections and samples also explain it from the second on.
inline constexpr double kNearlyAllOfGap = 0.8;
inline constexpr double kHalfOfGap = 0.5;
// A span that launches kernels is named if it explains so many times what one kernel does.
inline constexpr double kLauncherFactor = 1.25;
// Fewer extra samples name a function by chance.
inline constexpr double kLeastSamples = 5;
// Wall samples name a place whose extra time is this many times its sampling error.
inline constexpr double kSampleDeviations = 2.5;
// A finding says so if its cost and what fixing only it would gain, or what it would cost with
// nothing else slow, are further apart than this share.
inline constexpr double kHiddenCostShare = 0.75;

// Advice

// A smaller saving is within the replay's own error.
inline constexpr double kLeastSaving = 0.02;
// The same for a saving that rests on a few hundred samples.
inline constexpr double kLeastSampledSaving = 0.05;
// Every job transfers something and is preempted at times, by the capture too.
inline constexpr double kLeastCommonSaving = 0.1;
// A wait for the job's own threads is mentioned from this share of the host's time.
inline constexpr double kNotableWaitShare = 0.2;
// A stretch of work with this many samples is judged half by them, and half by its rank's others.
inline constexpr double kSamplesOfStretch = 16;
// A shorter wait for a CPU is the scheduler's ordinary latency.
inline constexpr int64_t kLeastPreemptionNs = 100'000;
// Transfers count as not overlapped if this much of their time is on the critical path.
inline constexpr double kExposedShare = 0.8;
// The backward pass, which can hide the transfer of gradients, takes twice as long as the forward.
inline constexpr double kBackwardShare = 2.0 / 3;
// What 16 bits in place of 32 save of a transfer.
inline constexpr double kCompressedSaving = 0.5;
// With this many, a pipeline's bubble is under a fifth of a step.
inline constexpr int64_t kMicrobatchesPerStage = 4;
// A job whose GPU works for this share of a step can gain little but from faster kernels.
inline constexpr double kBusyGpuShare = 0.9;
// Recording an event costs the host at most this. With CUPTI on, 1.7 us has been measured. Steps
// that are slower still than before the capture have another cause.
inline constexpr int64_t kDearestEventNs = 3000;
// A smaller observer effect is within the noise of a few steps.
inline constexpr double kNotableObserverEffect = 1.05;
// The host needs tens of microseconds from one launch to the next. A longer pause is other work,
// which a CUDA graph does not remove.
inline constexpr int64_t kLongestLaunchGapNs = 1'000'000;
// What CUDA graphs leave of the host's time. A GPT's step went from 14.5 to 3.5 ms on an H100.
inline constexpr double kGraphedHostShare = 0.25;
// Tensor cores in 16 bits over plain 32-bit arithmetic: 8 on a V100, and about 16 on an A100 or an
// H100. TF32 has half their speed.
inline constexpr double kHalfOverFp32 = 8;
inline constexpr double kHalfOverTf32 = 2;
// A copy from pageable memory is first staged in pinned memory, and so is made twice.
inline constexpr double kPinnedOverPageable = 2;

// Step summaries

// The steps since the last change of pace are judged. A change is of this share, and of so many
// standard errors, and has so many steps after it.
inline constexpr double kLeastChange = 0.08;
inline constexpr double kChangeDeviations = 5;
inline constexpr size_t kStepsAfterChange = 6;
// A machine's speed drifts by a tenth, so a job has slowed if its steps are longer by this share.
inline constexpr double kLeastSlowdown = 0.2;
// The job's past is taken in blocks of at least so many steps, and the block at this quantile of
// its steps says what it can do. So a slowdown is seen until it has lasted for most of the day.
inline constexpr int64_t kStepsInPastBlock = 16;
inline constexpr double kPastQuantile = 0.1;
// Ranks whose collectives run for longer than they are seen to wait, by amounts this far apart,
// wait where summaries do not show it. The same holds for loading on a GPU's host.
inline constexpr double kUnseenWaitShare = 0.1;
// Ranks whose mean steps are within this share of each other wait for each other somewhere.
inline constexpr double kSamePace = 0.005;
// A routine, such as an evaluation, comes at most every so many steps. Its length varies by up to
// this factor, and a period in time by this share.
inline constexpr int64_t kLeastRoutinePeriod = 5;
inline constexpr double kRoutineSpread = 2;
inline constexpr double kRoutineJitter = 0.05;

// Hangs: how long a stall must last

// For evidence that proves a hang by itself, such as a mismatch or a cycle. It is far more than the
// time between the workers' snapshots.
inline constexpr int64_t kConclusiveNs = 1'000'000'000;
// For anything else, however short the steps are. A busy host can pause a process for a second.
inline constexpr int64_t kMinThresholdNs = 2'000'000'000;
// For a culprit that computes or sleeps, or whose threads are unknown. It needs nobody's help to go
// on, so it gets twice as long. With more, an endless loop would not be named within 5 s.
inline constexpr int64_t kMayReturnNs = 2 * kMinThresholdNs;
// For a culprit that is seen to save or evaluate, which can take minutes in a job with no history
// of it. This is half of PyTorch's timeout for NCCL, so the finding comes before the job is killed.
inline constexpr int64_t kLongTaskNs = 300'000'000'000;
// For a job with no earlier step or collective. Its ranks start seconds apart.
inline constexpr int64_t kWithoutHistoryNs = 10'000'000'000;
// The most for a wait in the second step. The first may have compiled for minutes, and so says
// little about the rest.
inline constexpr int64_t kMostAfterFirstStepNs = 30'000'000'000;

// Hangs: how a stall compares with the job's own steps

// So many first steps compile and fill caches, and are left out of the history.
inline constexpr size_t kHistoryWarmUpSteps = 3;
// Data of uneven size makes a step up to twice the median, so a hang is beyond that.
inline constexpr double kTimesMedianStep = 3;
// A pause that recurs, such as a checkpoint, varies by less than this from one time to the next.
inline constexpr double kTimesLongestStep = 1.5;

// Hangs: what counts as progress

// A span that began this recently shows that its thread still moves on.
inline constexpr int64_t kFreshSpanNs = 1'000'000'000;
// A late rank that entered a step or collective within this share of the threshold still advances.
// It is under 1 so that ranks that stopped for one reason, a moment apart, are reported together.
inline constexpr double kAdvancingShare = 0.5;
// A span that has been open for this share of the stall is the place. Younger ones inside it are
// iterations of a loop.
inline constexpr double kPlaceShare = 0.5;
// Marks this close together belong to one call, so the rank has done nothing since the first.
inline constexpr int64_t kSameCallNs = 1'000'000;
// A rank that marked something this long after it entered a collective is not blocked in it.
inline constexpr int64_t kMovedOnNs = 1'000'000'000;
// A dump that is this much older than the last one came from a cause, and not from the launcher
// ending the whole job.
inline constexpr int64_t kDiedFirstNs = 1'000'000'000;

// Members with more than this share on their side are taken to be right, and the rest are blamed.
inline constexpr double kMajorityShare = 0.5;

}  // namespace profctl::analysis

#endif  // PROFCTL_ANALYSIS_THRESHOLDS_H_
