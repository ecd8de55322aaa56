// Runs a kernel on each request of standard input, and writes its result and the memory that it leaves.
// It fails if the kernel has changed a callee-saved register or the stack pointer.

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SAVED = 32 };

// harness.S loads the callee-saved registers from `before`, and later stores them in `after`.
// The first word of each is the stack pointer.
uint64_t before[SAVED], after[SAVED];
uint64_t guarded(uint64_t, uint64_t, uint64_t, uint64_t);

int main(void) {
  struct {
    uint64_t arguments[4];
    uint64_t pointers; // How many of the first arguments are offsets into `memory`.
    uint8_t memory[1024];
  } request;
  while (fread(&request, sizeof request, 1, stdin)) {
    uint64_t *given = request.arguments;
    for (uint64_t at = 0; at < request.pointers; at++)
      given[at] += (uintptr_t)request.memory;
    for (int at = 0; at < SAVED; at++)
      before[at] = after[at] = 0x9e3779b97f4a7c15 * (at + 1);
    uint64_t result = guarded(given[0], given[1], given[2], given[3]);
    if (memcmp(before, after, sizeof before)) {
      fputs("a callee-saved register or the stack pointer has changed\n", stderr);
      return 1;
    }
    fwrite(&result, sizeof result, 1, stdout);
    fwrite(request.memory, sizeof request.memory, 1, stdout);
  }
  return 0;
}
