/* A qemu plugin that counts executed instructions, loads and stores, and prints them to standard error.
 * Debian ships no header for plugins, so the few prototypes that it needs are declared here. It is written
 * for qemu 7.2 and for programs of one thread. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

typedef uint64_t plugin_id;
struct block;
struct instruction;
enum { INLINE_ADD = 0, NO_REGISTERS = 0, READS_AND_WRITES = 3 };

void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct block *));
void qemu_plugin_register_atexit_cb(plugin_id, void (*)(plugin_id, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t);
void qemu_plugin_register_vcpu_insn_exec_inline(struct instruction *, int, void *, uint64_t);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *, void (*)(unsigned, uint32_t, uint64_t, void *),
                                      int, int, void *);
bool qemu_plugin_mem_is_store(uint32_t);

int qemu_plugin_version = 1;
static uint64_t instructions, loads, stores;

/* A callback, because the inline counter's filter for reads and writes miscounts in qemu 7.2. */
static void on_access(unsigned cpu, uint32_t access, uint64_t address, void *data) {
    ++*(qemu_plugin_mem_is_store(access) ? &stores : &loads);
}

static void on_translation(plugin_id id, struct block *block) {
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        struct instruction *each = qemu_plugin_tb_get_insn(block, index);
        qemu_plugin_register_vcpu_insn_exec_inline(each, INLINE_ADD, &instructions, 1);
        qemu_plugin_register_vcpu_mem_cb(each, on_access, NO_REGISTERS, READS_AND_WRITES, NULL);
    }
}

static void on_end(plugin_id id, void *data) {
    fprintf(stderr, "\n%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", instructions, loads, stores);
}

int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
