// Replaces operator new with one that counts and can be made to fail. Only a file named allocation_test.cpp may include
// it, as that is a program of its own.
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::size_t> requested_bytes = 0;
thread_local long requests_until_failure = -1;  // from then on all fail; negative for never

void* counted_allocation(std::size_t bytes, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) {
  if (requests_until_failure == 0) throw std::bad_alloc();
  if (requests_until_failure > 0) --requests_until_failure;
  requested_bytes += bytes;
  const auto unit = static_cast<std::size_t>(alignment);
  void* memory = std::aligned_alloc(unit, (bytes / unit + 1) * unit);
  if (memory == nullptr) std::abort();
  return memory;
}

// Inlined, this looks to g++ like a call of free on the result of new.
[[gnu::noinline]] void release(void* memory) { std::free(memory); }

}  // namespace

// The array forms are here because a sanitizer's own would bypass the count.
void* operator new(std::size_t bytes) { return counted_allocation(bytes); }
void* operator new[](std::size_t bytes) { return counted_allocation(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return counted_allocation(bytes); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return counted_allocation(bytes, alignment); }
void* operator new[](std::size_t bytes, std::align_val_t alignment) { return counted_allocation(bytes, alignment); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
