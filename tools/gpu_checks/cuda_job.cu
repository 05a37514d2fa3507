// The job of cuda_checks.py, which defines the sizes. It prints its port, and then answers each line
// with a line of JSON.

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <profctl/c_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#define CHECK(call)                                                      \
  if (const cudaError_t error = (call); error != cudaSuccess) {          \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));  \
    std::exit(1);                                                        \
  }

template <int kTag>
__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}

struct Span {
  explicit Span(const char* name)
      : span(profctl_span_begin_dynamic(PROFCTL_KIND_SPAN, profctl_text_of(name), nullptr, 0)) {}
  ~Span() { profctl_span_end(span); }
  profctl_span span;
};

cudaStream_t stream;
cudaGraphExec_t graph;
cudaEvent_t events[KERNELS + 1];
void* device_bytes;
void* host_bytes;

// Prints each kernel's nanoseconds by CUDA's events.
void Work() {
  Span whole("whole");
  nvtxRangePushA("outer_range");
  {
    Span span("launch_plain");
    nvtxRangePushA("inner_range");
    spin<3><<<1, 1, 0, stream>>>(20000000);  // The rest queue up behind it, and so have no gaps.
    CHECK(cudaEventRecord(events[0], stream));
    for (int i = 0; i < KERNELS; ++i) {
      spin<0><<<dim3(2, 3, 1), dim3(32, 2, 1), 0, stream>>>(1000000 + 50000 * i);
      CHECK(cudaEventRecord(events[i + 1], stream));
    }
    nvtxRangePop();
  }
  {
    Span span("launch_copies");
    CHECK(cudaMemsetAsync(device_bytes, 1, BYTES, stream));
    CHECK(cudaMemcpyAsync(device_bytes, host_bytes, BYTES, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(host_bytes, device_bytes, BYTES, cudaMemcpyDeviceToHost, stream));
  }
  {
    Span span("launch_graph");
    for (int i = 0; i < REPLAYS; ++i) CHECK(cudaGraphLaunch(graph, stream));
  }
  nvtxRangePop();
  CHECK(cudaStreamSynchronize(stream));
  for (int i = 0; i < KERNELS; ++i) {
    float ms = 0;
    CHECK(cudaEventElapsedTime(&ms, events[i], events[i + 1]));
    std::printf("%s%.0f", i == 0 ? "[" : ",", ms * 1e6);
  }
  std::puts("]");
}

// Prints the median nanoseconds for each launch of an empty kernel.
void Speed() {
  std::vector<double> rounds;
  for (int round = 0; round < 41; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 1000; ++i) spin<2><<<1, 1, 0, stream>>>(0);
    CHECK(cudaStreamSynchronize(stream));
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    rounds.push_back(took.count() / 1000);
  }
  std::sort(rounds.begin(), rounds.end());
  std::printf("%f\n", rounds[rounds.size() / 2]);
}

// Gives the device about two seconds of work, and does not wait for it.
void Queue() {
  for (int i = 0; i < 500; ++i) spin<4><<<1, 1, 0, stream>>>(8000000);
  std::puts("0");
}

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (const cudaError_t error = cudaFree(nullptr); error != cudaSuccess) {
    std::fprintf(stderr, "no usable GPU: %s\n", cudaGetErrorString(error));
    return 1;
  }
  CHECK(cudaStreamCreate(&stream));
  for (cudaEvent_t& event : events) CHECK(cudaEventCreate(&event));
  CHECK(cudaMalloc(&device_bytes, BYTES));
  CHECK(cudaMallocHost(&host_bytes, BYTES));
  // Loads the kernels now. The graph is older than the first capture, as in a real job.
  spin<0><<<1, 1, 0, stream>>>(0);
  spin<3><<<1, 1, 0, stream>>>(0);
  cudaGraph_t recorded;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < NODES; ++i) spin<1><<<1, 1, 0, stream>>>(100000);
  CHECK(cudaStreamEndCapture(stream, &recorded));
  CHECK(cudaGraphInstantiateWithFlags(&graph, recorded, 0));
  CHECK(cudaStreamSynchronize(stream));

  profctl_server* server = profctl_serve(nullptr);
  std::printf("%d\n", profctl_server_port(server));
  for (std::string line; std::getline(std::cin, line);) {
    if (line == "recording") std::printf("%d\n", profctl_is_recording(~0U) != 0);
    if (line == "work") Work();
    if (line == "speed") Speed();
    if (line == "queue") Queue();
  }
  profctl_server_close(server);
}
