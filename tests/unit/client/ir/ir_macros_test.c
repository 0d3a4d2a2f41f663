#include "support.h"

static byte code[MAX_INSTR_LENGTH];
static byte *const near = code + 40;

#define MACRO(name, call)                     \
	static instr_t *make_##name(void *dc) \
	{                                     \
		return call;                  \
	}
#include "ir_macro_calls.h"
#undef MACRO

static const struct {
	const char *name;
	instr_t *(*make)(void *dc);
} macros[] = {
#define MACRO(name, call) { #name, make_##name },
#include "ir_macro_calls.h" // NOLINT(readability-duplicate-include)
};

static void each_generated_macro_encodes_to_what_it_made(void **state)
{
	(void)state;
	size_t failures = 0;
	for (size_t i = 0; i < COUNT(macros); i++) {
		instr_t *made = macros[i].make(DC), *decoded = instr_create(DC);
		byte *end = instr_encode(DC, made, code);
		if (!end || decode(DC, code, decoded) != end || !instr_same(made, decoded) ||
		    instr_get_predicate(made) != instr_get_predicate(decoded)) {
			print_error("INSTR_CREATE_%s: %s became %s\n", macros[i].name, text_of(made),
				    text_of(decoded));
			failures++;
		}
		instr_destroy(DC, made);
		instr_destroy(DC, decoded);
	}
	assert_true(COUNT(macros) > 1900);
	assert_int_equal(failures, 0);
}

// The bytes are those that the GNU assembler gives, unless a size is asked for.
static void macros_make_these_bytes(void **state)
{
	(void)state;
	opnd_t slot = opnd_create_far_base_disp(DR_SEG_GS, DR_REG_NULL, DR_REG_NULL, 0, 0xa08, OPSZ_8);
	opnd_t far = OPND_CREATE_ABSMEM((void *)0x1122334455667788, OPSZ_8),
	       next = opnd_create_pc((app_pc)0x1010);
	const struct {
		instr_t *instr;
		const char *bytes;
	} cases[] = {
		{ INSTR_CREATE_mov_st(DC, slot, R(R9)), "65 4c 89 0c 25 08 0a 00 00" },
		{ INSTR_CREATE_mov_ld(DC, R(SIL), OPND_CREATE_MEM8(DR_REG_R13, 0)), "41 8a 75 00" },
		{ INSTR_CREATE_mov_ld(DC, R(AH), OPND_CREATE_MEM8(DR_REG_R13, 0)), NULL },
		{ INSTR_CREATE_mov_ld(DC, R(EAX), OPND_CREATE_MEM64(DR_REG_RAX, 0)), NULL },
		{ INSTR_CREATE_mov_imm(DC, R(RCX), OPND_CREATE_INTPTR(1)), "48 b9 01 00 00 00 00 00 00 00" },
		{ INSTR_CREATE_mov_imm(DC, OPND_CREATE_MEM16(DR_REG_RSP, 8), OPND_CREATE_INT16(0xffff)),
		  "66 c7 44 24 08 ff ff" },
		{ INSTR_CREATE_mov_ld(DC, R(RAX), far), "48 a1 88 77 66 55 44 33 22 11" },
		{ INSTR_CREATE_mov_ld(DC, R(RCX), far), NULL },
		{ LOCK(INSTR_CREATE_add(DC, OPND_CREATE_ABSMEM((void *)0x2000, OPSZ_4),
					OPND_CREATE_INT_32OR8(5))),
		  "f0 83 05 f8 0f 00 00 05" },
		{ LOCK(INSTR_CREATE_add(DC, R(EAX), R(EBX))), NULL },
		{ INSTR_CREATE_add(DC, R(RAX), OPND_CREATE_INT8(300)), NULL },
		{ INSTR_CREATE_add(DC, R(RAX), OPND_CREATE_INT64(1L << 31)), NULL },
		{ LOCK(INSTR_CREATE_xadd(DC, OPND_CREATE_MEM32(DR_REG_RDI, 0), R(EAX))), "f0 0f c1 07" },
		{ XINST_CREATE_add(DC, R(RBX), OPND_CREATE_INT16(16)), "48 8d 5b 10" },
		{ XINST_CREATE_sub(DC, R(RSP), OPND_CREATE_INT32(128)), "48 8d 64 24 80" },
		{ XINST_CREATE_add_sll(DC, R(RAX), R(RBX), R(R12), 3), "4a 8d 04 e3" },
		{ XINST_CREATE_jump_cond(DC, DR_PRED_GE, next), "0f 8d 0a 00 00 00" },
		{ INSTR_CREATE_jcc_short(DC, OP_jne_short, next), "75 0e" },
		{ INSTR_CREATE_jecxz(DC, next), "e3 0e" },
		{ INSTR_CREATE_jmp_short(DC, opnd_create_pc((app_pc)0x1082)), NULL },
		{ INSTR_CREATE_setcc(DC, OP_seto, R(AL)), "0f 90 c0" },
		{ INSTR_CREATE_cmovcc(DC, OP_cmovae, R(RAX), R(RDX)), "48 0f 43 c2" },
		{ INSTR_CREATE_fcmovcc(DC, OP_fcmovnb, R(ST3)), "db c3" },
		{ INSTR_CREATE_push_imm(DC, OPND_CREATE_INT32(1)), "68 01 00 00 00" },
		{ INSTR_CREATE_pushf(DC), "9c" },
		{ INSTR_CREATE_div_8(DC, R(RCX)), "48 f7 f1" },
		{ INSTR_CREATE_rep_movs_1(DC), "f3 a4" },
		{ INSTR_CREATE_int(DC, OPND_CREATE_INT8(0x80)), "cd 80" },
		{ INSTR_CREATE_movq(DC, R(XMM1), R(RAX)), "66 48 0f 6e c8" },
		{ INSTR_CREATE_movd(DC, R(XMM1), R(RAX)), "66 48 0f 6e c8" },
		{ INSTR_CREATE_vaddps_mask(DC, R(ZMM1), R(K2), R(ZMM3), OPND_CREATE_MEM32(DR_REG_RAX, 8)),
		  "62 f1 64 5a 58 48 02" },
		{ INSTR_ENCODING_HINT(INSTR_CREATE_vmovd(DC, R(XMM0), R(EAX)), DR_ENCODING_HINT_X86_EVEX),
		  "62 f1 7d 08 6e c0" },
		{ INSTR_CREATE_nop2byte(DC), "66 90" },
		{ INSTR_CREATE_nop3byte(DC), "48 8d 3f" },
		{ INSTR_CREATE_label(DC), "" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		byte *end = instr_encode_to_copy(DC, cases[i].instr, code, (byte *)0x1000);
		const char *got = end ? to_hex(code, (size_t)(end - code)) : "nothing";
		check(!strcmp(got, cases[i].bytes ? cases[i].bytes : "nothing"), "%s became %s\n",
		      text_of(cases[i].instr), got);
		instr_destroy(DC, cases[i].instr);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_generated_macro_encodes_to_what_it_made),
		cmocka_unit_test(macros_make_these_bytes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
