// Instructions.
//
// Operands are sources and destinations, and the implicit ones are listed too: `add` has its destination as
// its last source, and `push` writes the stack pointer and memory. A branch's target is source 0.
#pragma once

#include "dr_ir_encode.h"
#include "dr_ir_opcodes_x86.h" // generated: OP_*

enum {
	PREFIX_LOCK = 0x01,
	PREFIX_JCC_NOT_TAKEN = 0x02,
	PREFIX_JCC_TAKEN = 0x04,
	PREFIX_XACQUIRE = 0x08,
	PREFIX_XRELEASE = 0x10,
	// Stylet's own.
	PREFIX_NOTRACK = 0x20,
	PREFIX_BND = 0x40,
	PREFIX_EVEX_ZEROING = 0x80,
	PREFIX_EVEX_SAE = 0x100,
	PREFIX_EVEX_ROUND_NEAREST = 0x200,
	PREFIX_EVEX_ROUND_DOWN = 0x400,
	PREFIX_EVEX_ROUND_UP = 0x600,
	PREFIX_EVEX_ROUND_TO_ZERO = 0x800,
	PREFIX_EVEX_ROUNDING = 0xe00,
};

// clang-format off
// What an instruction does to the flags. One that it leaves undefined counts as written.
enum {
	EFLAGS_READ_CF = 1 << 0, EFLAGS_READ_PF = 1 << 1, EFLAGS_READ_AF = 1 << 2, EFLAGS_READ_ZF = 1 << 3,
	EFLAGS_READ_SF = 1 << 4, EFLAGS_READ_TF = 1 << 5, EFLAGS_READ_IF = 1 << 6, EFLAGS_READ_DF = 1 << 7,
	EFLAGS_READ_OF = 1 << 8, EFLAGS_READ_NT = 1 << 9, EFLAGS_READ_RF = 1 << 10, EFLAGS_READ_AC = 1 << 22,
	EFLAGS_WRITE_CF = 1 << 11, EFLAGS_WRITE_PF = 1 << 12, EFLAGS_WRITE_AF = 1 << 13, EFLAGS_WRITE_ZF = 1 << 14,
	EFLAGS_WRITE_SF = 1 << 15, EFLAGS_WRITE_TF = 1 << 16, EFLAGS_WRITE_IF = 1 << 17, EFLAGS_WRITE_DF = 1 << 18,
	EFLAGS_WRITE_OF = 1 << 19, EFLAGS_WRITE_NT = 1 << 20, EFLAGS_WRITE_RF = 1 << 21, EFLAGS_WRITE_AC = 1 << 23,
	EFLAGS_READ_ALL = 0x4007ff, EFLAGS_READ_NON_PRED = EFLAGS_READ_ALL, EFLAGS_WRITE_ALL = 0xbff800,
	EFLAGS_READ_6 = 0x11f, EFLAGS_READ_ARITH = EFLAGS_READ_6,
	EFLAGS_WRITE_6 = 0x8f800, EFLAGS_WRITE_ARITH = EFLAGS_WRITE_6,
};
#define EFLAGS_WRITE_TO_READ(x) (((x) & 0x3ff800) >> 11 | ((x) & EFLAGS_WRITE_AC) >> 1)
#define EFLAGS_READ_TO_WRITE(x) (((x) & 0x7ff) << 11 | ((x) & EFLAGS_READ_AC) << 1)

// The flags in the register.
enum {
	EFLAGS_CF = 0x1, EFLAGS_PF = 0x4, EFLAGS_AF = 0x10, EFLAGS_ZF = 0x40, EFLAGS_SF = 0x80, EFLAGS_DF = 0x400,
	EFLAGS_OF = 0x800, EFLAGS_ARITH = 0x8d5,
};
// clang-format on

// Whether a query counts what a predicated instruction only may do.
typedef enum _dr_opnd_query_flags_t {
	DR_QUERY_INCLUDE_COND_DSTS = 1,
	DR_QUERY_INCLUDE_COND_SRCS = 2,
	DR_QUERY_DEFAULT = DR_QUERY_INCLUDE_COND_SRCS,
	DR_QUERY_INCLUDE_ALL = 3,
} dr_opnd_query_flags_t;

typedef enum _dr_pred_trigger_t {
	DR_PRED_TRIGGER_NOPRED,
	DR_PRED_TRIGGER_MATCH,
	DR_PRED_TRIGGER_MISMATCH,
	DR_PRED_TRIGGER_UNKNOWN,
	DR_PRED_TRIGGER_INVALID,
} dr_pred_trigger_t;

typedef enum {
	DR_INSTR_CATEGORY_UNCATEGORIZED = 0,
	DR_INSTR_CATEGORY_FP = 0x1,
	DR_INSTR_CATEGORY_LOAD = 0x2,
	DR_INSTR_CATEGORY_STORE = 0x4,
	DR_INSTR_CATEGORY_BRANCH = 0x8,
	DR_INSTR_CATEGORY_SIMD = 0x10,
	DR_INSTR_CATEGORY_STATE = 0x20,
	DR_INSTR_CATEGORY_MOVE = 0x40,
	DR_INSTR_CATEGORY_CONVERT = 0x80,
	DR_INSTR_CATEGORY_MATH = 0x100,
	DR_INSTR_CATEGORY_OTHER = 0x200,
} dr_instr_category_t;

typedef enum { DR_FP_STATE, DR_FP_MOVE, DR_FP_CONVERT, DR_FP_MATH } dr_fp_type_t;

typedef enum _dr_encoding_hint_type_t {
	DR_ENCODING_HINT_NONE,
	DR_ENCODING_HINT_X86_EVEX
} dr_encoding_hint_type_t;

typedef struct _dr_instr_label_data_t {
	ptr_uint_t data[4];
} dr_instr_label_data_t;

typedef void (*instr_label_callback_t)(void *drcontext, instr_t *instr);

// Use the functions, not the fields.
struct _instr_t {
	instr_t *next, *prev;
	app_pc translation;
	void *note;
	byte *bytes;
	app_pc origin; // the address for which the bytes were made
	uint length;
	uint offset; // in its list's code
	ushort opcode, state, prefixes, marks;
	byte num_dsts, num_srcs, predicate;
	byte head_size;   // the bytes before any displacement or immediate, if known
	byte relative_at; // of the distance to a branch's target or to data, or 0
	byte relative_size;
	const struct ir_form *form;
	union {
		opnd_t operands[4]; // destinations, then sources
		opnd_t *many_operands;
		struct {
			dr_instr_label_data_t label_data;
			instr_label_callback_t label_callback;
		};
	};
};

// An instruction that is decoded without allocating, and needs no freeing.
typedef struct instr_noalloc_t {
	instr_t instr;
	opnd_t operands[MAX_DST_OPNDS + MAX_SRC_OPNDS];
} instr_noalloc_t;

// Life. instr_create() goes with instr_destroy(), and instr_init() with instr_free().

DR_API instr_t *instr_create(void *drcontext);
DR_API void instr_destroy(void *drcontext, instr_t *instr);
DR_API void instr_init(void *drcontext, instr_t *instr);
DR_API void instr_free(void *drcontext, instr_t *instr);
// Frees and initialises.
DR_API void instr_reset(void *drcontext, instr_t *instr);
// The same, but it keeps its bytes and its place in a list.
DR_API void instr_reuse(void *drcontext, instr_t *instr);
DR_API void instr_noalloc_init(void *drcontext, instr_noalloc_t *instr);
DR_API instr_t *instr_from_noalloc(instr_noalloc_t *noalloc);
// The copy is in no list, and has no label callback.
DR_API instr_t *instr_clone(void *drcontext, instr_t *instr);
DR_API instr_t *instr_build(void *drcontext, int opcode, int num_dsts, int num_srcs);
DR_API instr_t *instr_build_bits(void *drcontext, int opcode, uint num_bytes);
// With destinations, then sources. See also dr_ir_macros.h.
DR_API instr_t *dr_ir_create(void *drcontext, int opcode, int num_dsts, int num_srcs, const opnd_t *operands);
DR_API int instr_mem_usage(instr_t *instr);

// Neighbours, notes and translations.

// clang-format off
static inline instr_t *instr_get_next(instr_t *instr) { return instr->next; }
static inline instr_t *instr_get_prev(instr_t *instr) { return instr->prev; }
static inline void instr_set_next(instr_t *instr, instr_t *next) { instr->next = next; }
static inline void instr_set_prev(instr_t *instr, instr_t *prev) { instr->prev = prev; }
static inline void *instr_get_note(instr_t *instr) { return instr->note; }
static inline void instr_set_note(instr_t *instr, void *note) { instr->note = note; }
// The address in the program that it stands for.
static inline app_pc instr_get_app_pc(instr_t *instr) { return instr->translation; }
static inline instr_t *instr_set_translation(instr_t *instr, app_pc pc) { instr->translation = pc; return instr; }
static inline size_t instr_get_offset(instr_t *instr) { return instr->offset; }

// An instruction is the program's unless it is marked as meta: a client's own, which runs as it is written.

enum { INSTR_MARK_META = 1, INSTR_MARK_MAY_FAULT = 2, INSTR_MARK_NOT_EMITTED = 4, INSTR_MARK_EVEX = 8, INSTR_MARK_FIRST_FREE = 0x100 };
static inline bool instr_is_meta(instr_t *instr) { return instr->marks & INSTR_MARK_META; }
static inline bool instr_is_app(instr_t *instr) { return !instr_is_meta(instr); }
static inline bool instr_ok_to_mangle(instr_t *instr) { return !instr_is_meta(instr); }
static inline void instr_set_meta(instr_t *instr) { instr->marks |= INSTR_MARK_META; }
static inline void instr_set_app(instr_t *instr) { instr->marks &= (ushort)~INSTR_MARK_META; }
static inline bool instr_is_label(instr_t *instr) { return instr->opcode == OP_LABEL; }
// clang-format on

DR_API instr_t *instr_get_next_app(instr_t *instr);
DR_API instr_t *instr_get_prev_app(instr_t *instr);
DR_API void instr_set_ok_to_mangle(instr_t *instr, bool is_app);
DR_API void instr_set_meta_no_translation(instr_t *instr);
DR_API bool instr_is_meta_may_fault(instr_t *instr);
DR_API void instr_set_meta_may_fault(instr_t *instr, bool may_fault);
DR_API bool instr_ok_to_emit(instr_t *instr);
DR_API void instr_set_ok_to_emit(instr_t *instr, bool emit);

// Labels. The callback runs when the label is freed.

DR_API dr_instr_label_data_t *instr_get_label_data_area(instr_t *instr);
DR_API void instr_set_label_callback(instr_t *instr, instr_label_callback_t callback);
DR_API void instr_clear_label_callback(instr_t *instr);

// Opcode, operands and prefixes. Setting any of them discards the bytes.

DR_API bool instr_valid(instr_t *instr);
DR_API bool instr_opcode_valid(instr_t *instr);
DR_API int instr_get_opcode(instr_t *instr);
DR_API void instr_set_opcode(instr_t *instr, int opcode);
DR_API bool instr_operands_valid(instr_t *instr);
DR_API void instr_set_operands_valid(instr_t *instr, bool valid);
DR_API int instr_num_srcs(instr_t *instr);
DR_API int instr_num_dsts(instr_t *instr);
DR_API void instr_set_num_opnds(void *drcontext, instr_t *instr, int num_dsts, int num_srcs);
DR_API opnd_t instr_get_src(instr_t *instr, uint position);
DR_API opnd_t instr_get_dst(instr_t *instr, uint position);
DR_API void instr_set_src(instr_t *instr, uint position, opnd_t opnd);
DR_API void instr_set_dst(instr_t *instr, uint position, opnd_t opnd);
// Up to, but without, `end`.
DR_API void instr_remove_srcs(void *drcontext, instr_t *instr, uint start, uint end);
DR_API void instr_remove_dsts(void *drcontext, instr_t *instr, uint start, uint end);
DR_API bool instr_replace_src_opnd(instr_t *instr, opnd_t old_opnd, opnd_t new_opnd);
DR_API bool instr_replace_reg_resize(instr_t *instr, reg_id_t old_reg, reg_id_t new_reg);
DR_API void instr_shrink_to_16_bits(instr_t *instr);
DR_API void instr_shrink_to_32_bits(instr_t *instr);
DR_API instr_t *instr_set_prefix_flag(instr_t *instr, uint prefix);
DR_API bool instr_get_prefix_flag(instr_t *instr, uint prefix);
DR_API void instr_set_prefixes(instr_t *instr, uint prefixes);
DR_API uint instr_get_prefixes(instr_t *instr);
DR_API instr_t *instr_set_encoding_hint(instr_t *instr, dr_encoding_hint_type_t hint);
DR_API bool instr_has_encoding_hint(instr_t *instr, dr_encoding_hint_type_t hint);
DR_API bool instr_set_isa_mode(instr_t *instr, dr_isa_mode_t mode);
DR_API dr_isa_mode_t instr_get_isa_mode(instr_t *instr);
// 32-bit code is not supported: asking for it is a misuse.
DR_API void instr_set_x86_mode(instr_t *instr, bool x86);
DR_API bool instr_get_x86_mode(instr_t *instr);
DR_API bool instr_same(instr_t *a, instr_t *b);

// Bytes. A decoded instruction points at those it came from, and is encoded by copying them.

DR_API int instr_length(void *drcontext, instr_t *instr);
DR_API bool instr_raw_bits_valid(instr_t *instr);
DR_API bool instr_needs_encoding(instr_t *instr);
DR_API bool instr_has_allocated_bits(instr_t *instr);
DR_API void instr_set_raw_bits_valid(instr_t *instr, bool valid);
DR_API byte *instr_get_raw_bits(instr_t *instr);
DR_API void instr_set_raw_bits(instr_t *instr, byte *bytes, uint length);
DR_API void instr_allocate_raw_bits(void *drcontext, instr_t *instr, uint num_bytes);
DR_API void instr_free_raw_bits(void *drcontext, instr_t *instr);
// Gives it a copy of its own.
DR_API void instr_make_persistent(void *drcontext, instr_t *instr);
DR_API byte instr_get_raw_byte(instr_t *instr, uint position);
DR_API uint instr_get_raw_word(instr_t *instr, uint position);
// These need allocated bytes.
DR_API void instr_set_raw_byte(instr_t *instr, uint position, byte value);
DR_API void instr_set_raw_word(instr_t *instr, uint position, uint word);
DR_API void instr_set_raw_bytes(instr_t *instr, byte *start, uint num_bytes);

// Control transfers: cbr is a conditional branch, ubr a direct jump, mbr any indirect transfer.

DR_API bool instr_is_cti(instr_t *instr);
DR_API bool instr_is_cbr(instr_t *instr);
DR_API bool instr_is_ubr(instr_t *instr);
DR_API bool instr_is_near_ubr(instr_t *instr);
DR_API bool instr_is_mbr(instr_t *instr);
DR_API bool instr_is_jump_mem(instr_t *instr);
DR_API bool instr_is_call(instr_t *instr);
DR_API bool instr_is_call_direct(instr_t *instr);
DR_API bool instr_is_near_call_direct(instr_t *instr);
DR_API bool instr_is_call_indirect(instr_t *instr);
DR_API bool instr_is_return(instr_t *instr);
DR_API bool instr_is_far_cti(instr_t *instr);
DR_API bool instr_is_far_abs_cti(instr_t *instr);
// With an 8-bit distance.
DR_API bool instr_is_cti_short(instr_t *instr);
// The loop instructions and jecxz.
DR_API bool instr_is_cti_loop(instr_t *instr);
// A direct jump or branch of the program's that leads out of its list.
DR_API bool instr_is_exit_cti(instr_t *instr);
DR_API bool instr_is_syscall(instr_t *instr);
DR_API bool instr_is_interrupt(instr_t *instr);
DR_API int instr_get_interrupt_number(instr_t *instr);
DR_API opnd_t instr_get_target(instr_t *instr);
DR_API void instr_set_target(instr_t *instr, opnd_t target);
DR_API app_pc instr_get_branch_target_pc(instr_t *instr);
DR_API void instr_set_branch_target_pc(instr_t *instr, app_pc pc);
DR_API void instr_invert_cbr(instr_t *instr);
// Returns the instruction that now has the target: a loop or jecxz gets two jumps after it.
DR_API instr_t *instr_convert_short_meta_jmp_to_long(void *drcontext, instrlist_t *ilist, instr_t *instr);

// Flags and predicates.

DR_API uint instr_get_eflags(instr_t *instr, dr_opnd_query_flags_t flags);
DR_API uint instr_get_arith_flags(instr_t *instr, dr_opnd_query_flags_t flags);
DR_API uint instr_get_opcode_eflags(int opcode);
DR_API dr_pred_type_t instr_get_predicate(instr_t *instr);
DR_API instr_t *instr_set_predicate(instr_t *instr, dr_pred_type_t predicate);
DR_API bool instr_is_predicated(instr_t *instr);
DR_API bool instr_predicate_is_cond(dr_pred_type_t predicate);
DR_API dr_pred_trigger_t instr_predicate_triggered(instr_t *instr, dr_mcontext_t *mc);
DR_API bool instr_jcc_taken(instr_t *instr, reg_t eflags);
DR_API int instr_cmovcc_to_jcc(int opcode);
DR_API bool instr_cmovcc_triggered(instr_t *instr, reg_t eflags);

// Registers. But for the exact ones, any part of the register counts.

DR_API bool instr_uses_reg(instr_t *instr, reg_id_t reg);
DR_API bool instr_uses_fp_reg(instr_t *instr);
DR_API bool instr_reg_in_src(instr_t *instr, reg_id_t reg);
DR_API bool instr_reg_in_dst(instr_t *instr, reg_id_t reg);
DR_API bool instr_reads_from_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags);
DR_API bool instr_reads_from_exact_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags);
DR_API bool instr_writes_to_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags);
DR_API bool instr_writes_to_exact_reg(instr_t *instr, reg_id_t reg, dr_opnd_query_flags_t flags);
DR_API bool instr_zeroes_ymmh(instr_t *instr);
DR_API bool instr_zeroes_zmmh(instr_t *instr);

// Memory. lea and nop touch none.

DR_API bool instr_reads_memory(instr_t *instr);
DR_API bool instr_writes_memory(instr_t *instr);
DR_API uint instr_num_memory_read_access(instr_t *instr);
DR_API uint instr_num_memory_write_access(instr_t *instr);
DR_API uint instr_memory_reference_size(instr_t *instr);
DR_API bool instr_is_opnd_store_source(instr_t *instr, int position);
DR_API bool instr_has_rel_addr_reference(instr_t *instr);
DR_API bool instr_get_rel_addr_target(instr_t *instr, app_pc *target);
// That, or the target of a direct branch.
DR_API bool instr_get_rel_data_or_instr_target(instr_t *instr, app_pc *target);
// Or -1.
DR_API int instr_get_rel_addr_dst_idx(instr_t *instr);
DR_API int instr_get_rel_addr_src_idx(instr_t *instr);
// Its addresses are counted from the destinations on. A gather or scatter has one for each active element.
DR_API app_pc instr_compute_address(instr_t *instr, dr_mcontext_t *mc);
DR_API bool instr_compute_address_ex(instr_t *instr, dr_mcontext_t *mc, uint index, app_pc *address,
				     bool *is_write);
DR_API bool instr_compute_address_ex_pos(instr_t *instr, dr_mcontext_t *mc, uint index, app_pc *address,
					 bool *is_write, uint *position);

// Other kinds.

DR_API uint instr_get_category(instr_t *instr);
DR_API const char *instr_get_category_name(dr_instr_category_t category);
DR_API bool instr_is_mov(instr_t *instr);
DR_API bool instr_is_mov_constant(instr_t *instr, ptr_int_t *value);
DR_API bool instr_is_mov_imm_to_tos(instr_t *instr);
DR_API bool instr_is_nop(instr_t *instr);
DR_API bool instr_is_undefined(instr_t *instr);
DR_API bool instr_is_prefetch(instr_t *instr);
DR_API bool instr_is_string_op(instr_t *instr);
DR_API bool instr_is_rep_string_op(instr_t *instr);
DR_API bool instr_is_gather(instr_t *instr);
DR_API bool instr_is_scatter(instr_t *instr);
DR_API bool instr_is_xsave(instr_t *instr);
DR_API bool instr_is_xrstor(instr_t *instr);
// Never, on this processor.
DR_API bool instr_is_exclusive_load(instr_t *instr);
DR_API bool instr_is_exclusive_store(instr_t *instr);
DR_API bool instr_is_floating(instr_t *instr);
DR_API bool instr_is_floating_type(instr_t *instr, dr_instr_category_t *type);
DR_API bool instr_is_floating_ex(instr_t *instr, dr_fp_type_t *type);
DR_API bool instr_is_mmx(instr_t *instr);
DR_API bool instr_is_opmask(instr_t *instr);
DR_API bool instr_is_3DNow(instr_t *instr);
DR_API bool instr_is_sse(instr_t *instr);
DR_API bool instr_is_sse2(instr_t *instr);
DR_API bool instr_is_sse_or_sse2(instr_t *instr);
DR_API bool instr_is_sse3(instr_t *instr);
DR_API bool instr_is_ssse3(instr_t *instr);
DR_API bool instr_is_sse41(instr_t *instr);
DR_API bool instr_is_sse42(instr_t *instr);
DR_API bool instr_is_sse4A(instr_t *instr);
