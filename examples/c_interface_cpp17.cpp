// An engine in C++17, with no Eigen, lends posenc its own threads, and gets the same bits as on one.
#include <posenc/posenc.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "support/output.h"

namespace {

void check(PosencStatus status) {
  if (status == posenc_ok) return;
  std::fprintf(stderr, "%s\n", posenc_last_error());
  std::exit(EXIT_FAILURE);
}

/// Stands for the engine's pool. A real one would queue the job.
struct Workers {
  std::vector<std::thread> started;

  ~Workers() {
    for (std::thread& thread : started) thread.join();
  }

  static void schedule(void* self, void (*job)(void*), void* argument) noexcept {
    static_cast<Workers*>(self)->started.emplace_back(job, argument);
  }
};

constexpr int64_t heads = 8, tokens = 256, head_dim = 64;

std::vector<float> self_attention(const PosencEncoding* encoding, std::vector<float>& x, const PosencThreads* threads) {
  std::vector<float> y(x.size());
  const int64_t extents[] = {1, heads, tokens, head_dim};
  const PosencTensor in{x.data(), posenc_float32, 4, extents, nullptr};
  const PosencTensor out{y.data(), posenc_float32, 4, extents, nullptr};
  PosencAttentionOptions options{};
  options.struct_size = sizeof options;
  options.causal = true;
  options.threads = threads;
  check(posenc_attention(encoding, &in, &in, &in, &out, &options));
  return y;
}

}  // namespace

int main() {
  check_output_at_exit();
  PosencAlibiOptions options{};
  options.struct_size = sizeof options;
  options.heads = heads;
  PosencEncoding* handle = nullptr;
  check(posenc_alibi_create(&options, &handle));
  const std::unique_ptr<PosencEncoding, decltype(&posenc_encoding_destroy)> alibi(handle, posenc_encoding_destroy);

  std::vector<float> x(heads * tokens * head_dim);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));

  Workers workers;
  PosencThreads threads{};
  threads.struct_size = sizeof threads;
  threads.count = 4;
  threads.schedule = Workers::schedule;
  threads.pool = &workers;
  const bool same = self_attention(alibi.get(), x, &threads) == self_attention(alibi.get(), x, nullptr);

  std::printf("posenc %s, with %s, gave %zu jobs to the engine's threads and worked on the caller's too.\n",
              posenc_version(), posenc_instruction_set(), workers.started.size());
  std::printf("The result %s that of one thread.\n", same ? "has the same bits as" : "DIFFERS from");
  return same && !workers.started.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}
