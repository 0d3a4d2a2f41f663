// An ELF file's code and functions. Addresses are the file's own, before any load bias. The file is
// untrusted. Each table is built when first asked for, and all that a module returns lives as long as it
// does.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sorted.h"
#include "base/vector.h"

struct module;

struct module_facts {
	const char *soname;      // or NULL
	const char *interpreter; // or NULL
	uint64_t start, end;     // of all loaded segments, rounded to pages
	uint64_t entry;
	uint64_t relro; // the start of what the loader makes read-only when it has relocated, or 0
	uint64_t rseq_table, rseq_table_size; // the descriptors of its restartable sequences
	uint64_t plt_start, plt_end;          // around all of its stubs
	bool is_fixed;                        // ET_EXEC
	bool is_go;
};

// An executable segment.
struct code_segment {
	uint64_t address, size, file_offset;
	const uint8_t *bytes;
};

// A run of code that an unwind entry or a function symbol describes. They do not overlap.
struct function {
	uint64_t address, size;
	// Reached by calls, with the return address on top of the stack. Not so: a PLT, a signal return, the
	// program's or a thread's first frame, or a part of another function, such as `.cold`.
	bool is_entry;
	bool has_unwind;
	bool is_signal_frame;
	bool is_plt;
};

struct function_match {
	const struct function *function;
	const char *name; // demangled; `BASENAME+0xOFFSET` where there is no symbol
	bool is_resolver; // the name is an IFUNC's, and this function returns the one to probe
};

typedef VECTOR(struct function_match) function_matches;

// Takes the descriptor. `path` is for names and messages. Refuses all but x86-64 executables and libraries.
bool module_open(struct module **module_ret, int fd, const char *path, struct error *err);
// The bytes must outlive it.
bool module_open_bytes(struct module **module_ret, const void *bytes, size_t size, const char *path,
		       struct error *err);
// A second view of the same bytes, for another thread. The original must outlive its use.
bool module_open_twin(struct module **module_ret, const struct module *original, struct error *err);
void module_close(struct module *module);
const char *module_path(const struct module *module);
const struct module_facts *module_facts(const struct module *module);
const struct code_segment *module_code(const struct module *module, size_t *count_ret);
// The file's bytes for an address in any loaded segment, or NULL. `size_ret` is how many follow.
const uint8_t *module_bytes(const struct module *module, uint64_t address, uint64_t *size_ret);

// Returns its size, or 0 if there is none.
size_t module_build_id(const struct module *module, const uint8_t **id_ret);
// Whether the file carries its own debug information.
bool module_has_dwarf(const struct module *module);

// Sorted by address.
const struct function *module_functions(struct module *module, size_t *count_ret);
// The one that holds the address, or NULL.
const struct function *module_function_at(struct module *module, uint64_t address);
bool module_has_symbol(struct module *module, const struct function *function);
// Its best name, as in a match.
const char *module_function_name(struct module *module, const struct function *function);

// Appends each entry that has a name matching the glob, once, in order of address. A name matches mangled or
// demangled (with or without its parameters, or Rust's hash), and with or without its version or its clone
// suffix. An IFUNC's resolver appears as such, and by no other name of that IFUNC. Functions
// without a symbol match `*`, and globs with `+0x` in them; OFFSET counts from the module's start.
void module_match(struct module *module, const char *glob, function_matches *matches);
// The entry with exactly this symbol (its default version), or NULL. Quick: it demangles nothing.
const struct function *module_find(struct module *module, const char *symbol);
// The function that a part with a symbol such as `f.cold` belongs to, or NULL.
const struct function *module_cold_owner(struct module *module, const struct function *part);
// The name most like one that matched nothing, or NULL.
const char *module_suggest(struct module *module, const char *name);
// Why a function must not be probed, or NULL. So far these are Go's: assembly that does not follow its
// register convention, and the parts of its runtime that switch stacks or read their own return address.
const char *module_probe_hazard(struct module *module, const struct function *function);
// The function that a signal makes a goroutine call, from any instruction; or NULL.
const struct function *module_go_preemption(struct module *module);

// What the loader is told.

// DT_NEEDED.
const char *const *module_needed(struct module *module, size_t *count_ret);
// DT_RUNPATH or else DT_RPATH, unexpanded; or NULL.
const char *module_run_path(const struct module *module);

// A function or variable in the dynamic symbol table, in its default version if it has one.
bool module_export(const struct module *module, const char *name, uint64_t *address_ret);
// Whether an IFUNC's resolver starts at the address.
bool module_is_resolver(struct module *module, uint64_t address);

// What unwinders are told.

// Some unwind entry names a personality routine, so exceptions or forced unwinding may pass through.
bool module_has_personality(struct module *module);

enum frame_kind {
	FRAME_UNKNOWN, // no unwind entry covers the address
	FRAME_RSP,     // CFA = rsp + offset
	FRAME_OTHER,   // by another register, such as rbp, or by an expression
};

// How the CFA is found when the instruction at the address is about to run. Quickest when successive calls
// stay in one function.
enum frame_kind module_frame_offset(struct module *module, uint64_t address, int64_t *offset_ret);

// Ways into the code other than its own branches. Each list is sorted by address.

struct address_range {
	uint64_t address, size;
};

struct label {
	uint64_t address, size;
	bool is_object; // data kept among the code
};

// Where exceptions land.
const address_list *module_landing_pads(struct module *module);
// Addresses in code that relocations point at, and in a fixed executable any aligned word of data.
const address_list *module_data_pointers(struct module *module);
// Places in code that the loader rewrites, each up to 8 bytes long.
const address_list *module_text_relocations(struct module *module);
// Every symbol in an executable section. Aliases are listed once.
const struct label *module_labels(struct module *module, size_t *count_ret);
// The executable sections, or the executable segments of a file without section headers.
const struct address_range *module_code_sections(struct module *module, size_t *count_ret);
