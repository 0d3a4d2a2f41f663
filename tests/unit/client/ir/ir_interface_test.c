#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { PAGE = 4096 };

// It lasts until the next call.
static instr_t *decoded(const char *hex)
{
	static instr_noalloc_t space;
	static byte bytes[32];
	size_t size = from_hex(hex, bytes);
	instr_noalloc_init(DC, &space);
	check(decode_from_copy(DC, bytes, (byte *)0x1000, &space.instr) == bytes + size,
	      "%s does not decode\n", hex);
	return instr_from_noalloc(&space);
}

static void opcodes_and_operands_are_as_clients_expect(void **state)
{
	(void)state;
	static const struct {
		const char *bytes;
		int opcode;
		const char *text;
	} cases[] = {
		{ "48 8b c3", OP_mov_ld, "mov    %rbx -> %rax" },
		{ "48 89 d8", OP_mov_st, "mov    %rbx -> %rax" },
		{ "b8 01 00 00 00", OP_mov_imm, "mov    $0x00000001 -> %eax" },
		{ "64 48 8b 04 25 28 00 00 00", OP_mov_ld, "mov    %fs:0x28[8byte] -> %rax" },
		{ "48 83 c4 f0", OP_add, "add    $0xfffffffffffffff0 %rsp -> %rsp" },
		{ "f0 ff 00", OP_inc, "lock inc    (%rax)[4byte] -> (%rax)[4byte]" },
		{ "f7 f1", OP_div, "div    %ecx %edx %eax -> %edx %eax" },
		{ "f6 f1", OP_div, "div    %cl %ax -> %ah %al" },
		{ "53", OP_push, "push   %rbx %rsp -> %rsp 0xfffffff8(%rsp)[8byte]" },
		{ "5b", OP_pop, "pop    %rsp (%rsp)[8byte] -> %rbx %rsp" },
		{ "c9", OP_leave, "leave  %rbp %rsp (%rbp)[8byte] -> %rsp %rbp" },
		{ "ff d0", OP_call_ind, "call   %rax %rsp -> %rsp 0xfffffff8(%rsp)[8byte]" },
		{ "ff 25 10 00 00 00", OP_jmp_ind, "jmp    <rel> 0x0000000000001016[8byte]" },
		{ "eb fe", OP_jmp_short, "jmp    $0x0000000000001000" },
		{ "74 00", OP_je_short, "jz     $0x0000000000001002" },
		{ "e3 00", OP_jecxz, "jecxz  $0x0000000000001002 %rcx" },
		{ "a5", OP_movs, "movs   %ds:(%rsi)[4byte] %rsi %rdi -> %es:(%rdi)[4byte] %rsi %rdi" },
		{ "f2 ae", OP_repne_scas, "repne scas %es:(%rdi)[1byte] %al %rdi %rcx -> %rdi %rcx" },
		{ "67 41 8b 04 cd 00 01 00 00", OP_mov_ld, "mov    0x00000100(,%ecx,8)[4byte] -> %eax" },
		{ "0f 05", OP_syscall, "syscall  -> %rcx %r11" },
		{ "62 e1 7f 2a 6f 56 01", OP_vmovdqu8, "vmovdqu8 {%k2} 0x20(%rsi)[32byte] -> %ymm18" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		instr_t *instr = decoded(cases[i].bytes);
		assert_string_equal(text_of(instr), cases[i].text);
		assert_int_equal(instr_get_opcode(instr), cases[i].opcode);
	}
}

static void each_syntax_is_written(void **state)
{
	(void)state;
	static const struct {
		dr_disasm_flags_t flags;
		const char *text;
	} cases[] = {
		{ DR_DISASM_INTEL, "mov    eax, dword ptr [rdi+rax*4+0x10]" },
		{ DR_DISASM_ATT, "mov    0x10(%rdi,%rax,4), %eax" },
		{ DR_DISASM_NO_OPND_SIZE, "mov    0x10(%rdi,%rax,4) -> %eax" },
		{ DR_DISASM_DR, "mov    0x10(%rdi,%rax,4)[4byte] -> %eax" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		disassemble_set_syntax(cases[i].flags);
		assert_string_equal(text_of(decoded("8b 44 87 10")), cases[i].text);
	}
	byte bytes[] = { 0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8, 0x06 };
	char text[200];
	int printed;
	assert_ptr_equal(
		disassemble_to_buffer(DC, bytes, (byte *)0x1000, true, true, text, sizeof(text), &printed),
		bytes + 10);
	assert_string_equal(text,
			    "  0x0000000000001000  48 b8 01 02 03 04 05 mov    $0x0807060504030201 -> %rax\n"
			    "                      06 07 08\n");
	assert_null(disassemble_to_buffer(DC, bytes + 10, NULL, false, false, text, 6, &printed));
	assert_string_equal(text, " <INV");
	assert_int_equal(printed, 5);
}

static void only_what_is_sure_to_be_written_counts(void **state)
{
	(void)state;
	static const struct {
		const char *bytes;
		uint flags;
		bool replaces_rax;
	} cases[] = {
		{ "01 d8", EFLAGS_WRITE_6, true },                        // add
		{ "66 ff c0", EFLAGS_WRITE_6 & ~EFLAGS_WRITE_CF, false }, // inc %ax
		{ "c1 e0 03", EFLAGS_WRITE_6, true },                     // shl
		{ "c1 e0 20", 0, true },
		{ "d3 e0", 0, true },
		{ "0f 44 c3", EFLAGS_READ_ZF, false }, // cmovz
		{ "0f bc c3", EFLAGS_WRITE_6, false }, // bsf
		{ "f3 a6", EFLAGS_READ_ZF, false },    // repe cmps
		{ "0f 05", EFLAGS_READ_6, false },     // syscall
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		instr_t *instr = decoded(cases[i].bytes);
		uint flags =
			instr_get_arith_flags(instr, DR_QUERY_DEFAULT) & (EFLAGS_READ_6 | EFLAGS_WRITE_6);
		check(flags == cases[i].flags, "%s: %#x\n", text_of(instr), flags);
		check((ir_effects_of(instr).replaced & 1) == cases[i].replaces_rax, "%s\n", text_of(instr));
	}
	instr_t *move = decoded("0f 44 04 0b"); // cmovz (%rbx,%rcx), %eax
	assert_false(instr_writes_to_reg(move, DR_REG_AH, DR_QUERY_DEFAULT));
	assert_true(instr_writes_to_reg(move, DR_REG_AH, DR_QUERY_INCLUDE_ALL));
	assert_false(instr_writes_to_exact_reg(move, DR_REG_RAX, DR_QUERY_INCLUDE_ALL));
	assert_true(instr_reads_from_reg(move, DR_REG_CL, DR_QUERY_DEFAULT) && instr_reads_memory(move));
	assert_false(instr_reads_memory(decoded("48 8d 04 0b")) || instr_reads_memory(decoded("0f 1f 00")));
}

static void registers_have_parts(void **state)
{
	(void)state;
	dr_mcontext_t mc = { .size = sizeof(mc), .flags = DR_MC_ALL };
	for (int reg = DR_REG_START_GPR; reg <= DR_REG_STOP_GPR; reg++) {
		reg_set_value(reg, &mc, 0x1122334455667700 + reg);
		assert_int_equal(reg_get_value(reg_resize_to_opsz(reg, OPSZ_1), &mc), reg);
		assert_int_equal(reg_get_value(reg_64_to_32(reg), &mc), 0x55667700 + reg);
		assert_int_equal(reg_to_pointer_sized(reg_resize_to_opsz(reg, OPSZ_2)), reg);
		assert_int_equal(reg_get_bits(reg) + 8 * reg_is_extended(reg), reg - DR_REG_RAX);
	}
	assert_int_equal(mc.xsi & 0xff, DR_REG_RSI);
	assert_int_equal(reg_get_value(DR_REG_BH, &mc), 0x77);
	assert_false(reg_overlap(DR_REG_AH, DR_REG_AL));
	assert_true(reg_overlap(DR_REG_AH, DR_REG_EAX) && reg_overlap(DR_REG_XMM17, DR_REG_ZMM17));
	assert_string_equal(get_register_name(DR_REG_R9L), "r9l");
	assert_int_equal(reg_get_size(DR_REG_YMM3), OPSZ_32);
}

static void addresses_are_computed(void **state)
{
	(void)state;
	dr_mcontext_t mc = {
		.size = sizeof(mc), .flags = DR_MC_ALL, .xax = 0x1000, .xsp = 0x8000, .xbx = 1UL << 32
	};
	app_pc address;
	bool is_write;
	instr_t *push = decoded("ff 74 c3 08"); // push 8(%rbx,%rax,8)
	assert_true(instr_compute_address_ex(push, &mc, 0, &address, &is_write) && is_write);
	assert_int_equal(address, 0x7ff8);
	assert_true(instr_compute_address_ex(push, &mc, 1, &address, &is_write) && !is_write);
	assert_int_equal(address, 0x100008008);
	assert_false(instr_compute_address_ex(push, &mc, 2, &address, &is_write));
	assert_int_equal(instr_compute_address(decoded("67 8b 43 04"), &mc), 4);
	assert_ptr_equal(instr_compute_address(decoded("64 8b 04 25 00 00 00 00"), &mc),
			 __builtin_thread_pointer());

	instr_t *gather = decoded("c4 e2 ed 90 04 c8"); // vpgatherdq %ymm2, (%rax,%xmm1,8), %ymm0
	mc.simd[1] = (dr_zmm_t){ .u32 = { 1, (uint)-2, 3, 4, 5 } };
	mc.simd[2] = (dr_zmm_t){ .u64 = { 1, 1UL << 63, 0, 1UL << 63, 1UL << 63 } };
	assert_int_equal(instr_compute_address(gather, &mc), 0x1000 - 16);
	assert_true(instr_compute_address_ex(gather, &mc, 1, &address, NULL) && address == (app_pc)0x1020);
	assert_false(instr_compute_address_ex(gather, &mc, 2, &address, NULL));
}

// The processor says whether each branch is taken.
static void conditions_are_the_processors(void **state)
{
	(void)state;
	byte *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int opcode = OP_jo_short; opcode <= OP_jnle_short; opcode++) {
		instrlist_t *list = instrlist_create(DC);
		instr_t *end = INSTR_CREATE_ret(DC),
			*branch = INSTR_CREATE_jcc(DC, opcode, opnd_create_instr(end));
		instr_t *all[] = { INSTR_CREATE_push(DC, R(RDI)),
				   INSTR_CREATE_popf(DC),
				   XINST_CREATE_load_int(DC, R(EAX), OPND_CREATE_INT32(0)),
				   branch,
				   XINST_CREATE_load_int(DC, R(EAX), OPND_CREATE_INT32(1)),
				   end };
		for (size_t i = 0; i < COUNT(all); i++)
			instrlist_append(list, all[i]);
		instr_invert_cbr(branch);
		assert_non_null(instrlist_encode(DC, list, code, true));
		instr_invert_cbr(branch);
		for (reg_t flags = 0; flags <= EFLAGS_ARITH; flags++)
			if (!(flags & ~(reg_t)EFLAGS_ARITH))
				assert_int_equal(((int (*)(reg_t))code)(flags),
						 instr_jcc_taken(branch, flags));
		instrlist_clear_and_destroy(DC, list);
	}
	munmap(code, PAGE);
}

static int freed_labels;

static void count_label(void *drcontext, instr_t *label)
{
	(void)drcontext;
	freed_labels += (int)instr_get_label_data_area(label)->data[3];
}

// The code sums from 1 to its argument, and adds a constant that follows it.
static void a_copy_of_a_list_runs(void **state)
{
	(void)state;
	instrlist_t *list = instrlist_create(DC);
	instr_t *again = INSTR_CREATE_label(DC), *done = INSTR_CREATE_label(DC),
		*constant = instr_build_bits(DC, OP_UNDECODED, 4);
	instr_t *leave = INSTR_CREATE_jecxz(DC, opnd_create_instr(done));
	instr_set_raw_word(constant, 0, 1000);
	instr_t *all[] = { XINST_CREATE_move(DC, R(ECX), R(EDI)),
			   INSTR_CREATE_xor(DC, R(EAX), R(EAX)),
			   again,
			   leave,
			   INSTR_CREATE_add(DC, R(EAX), R(ECX)),
			   INSTR_CREATE_dec(DC, R(ECX)),
			   INSTR_CREATE_mov_imm(DC, R(RDX), opnd_create_instr(again)),
			   XINST_CREATE_jump_reg(DC, R(RDX)),
			   done,
			   INSTR_CREATE_add(DC, R(EAX), opnd_create_mem_instr(constant, 0, OPSZ_4)),
			   INSTR_CREATE_ret(DC),
			   constant };
	for (size_t i = 0; i < COUNT(all); i++)
		instrlist_preinsert(list, NULL, all[i]);
	for (int i = 0; i < 200; i++)
		instrlist_postinsert(list, leave, INSTR_CREATE_nop(DC));
	byte *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	     copy[PAGE];
	assert_null(instrlist_encode(DC, list, code, true));
	instr_set_meta(leave);
	instr_convert_short_meta_jmp_to_long(DC, list, leave);
	instr_set_note(done, &copy);
	instr_get_label_data_area(done)->data[3] = 7;
	instr_set_label_callback(done, count_label);

	instrlist_t *clone = instrlist_clone(DC, list);
	assert_ptr_equal(instr_get_note(done), &copy);
	instrlist_clear_and_destroy(DC, list);
	byte *end = instrlist_encode_to_copy(DC, clone, copy, code, copy + PAGE, true);
	assert_non_null(end);
	assert_null(instrlist_encode_to_copy(DC, clone, copy, code, end - 1, true));
	memcpy(code, copy, (size_t)(end - copy));
	assert_int_equal(((int (*)(int))code)(100), 6050);
	instrlist_clear_and_destroy(DC, clone);
	assert_int_equal(freed_labels, 7);
	munmap(code, PAGE);
}

static void edits_are_encoded(void **state)
{
	(void)state;
	byte bytes[32], code[64];
	from_hex("48 8b 05 00 01 00 00  ff 03  90  e8 00 00 00 00  cc", bytes);
	instrlist_t *list = decode_as_bb(DC, bytes);
	instr_t *load = instrlist_first(list), *inc = instr_get_next(load), *nop = instr_get_next(inc);
	assert_ptr_equal(instr_get_app_pc(instrlist_last_app(list)), bytes + 10);
	instr_make_persistent(DC, load);
	assert_true(instr_replace_reg_resize(LOCK(inc), DR_REG_RBX, DR_REG_R8));
	instrlist_set_translation_target(list, bytes + 9);
	instr_destroy(DC, instrlist_replace(list, nop, INSTR_CREATE_pause(DC)));
	assert_ptr_equal(instr_get_app_pc(instr_get_next(inc)), bytes + 9);
	instr_set_branch_target_pc(instrlist_last(list), bytes);
	memset(bytes, 0, sizeof(bytes));
	byte *end = instrlist_encode_to_copy(DC, list, code, bytes + 1, NULL, false);
	assert_string_equal(to_hex(code, (size_t)(end - code)),
			    "48 8b 05 ff 00 00 00 f0 41 ff 00 f3 90 e8 ed ff ff ff");
	instrlist_clear_and_destroy(DC, list);
}

static void nothing_past_an_instruction_is_read(void **state)
{
	(void)state;
	byte *page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	     *end = page + PAGE;
	mprotect(end, PAGE, PROT_NONE);
	from_hex("4b 0f c1 3c 5a", end - 5);
	for (int turn = 0; turn < 2; turn++)
		assert_ptr_equal(decode_next_pc(DC, end - 5), end);
	end[-1] = 0x06;
	assert_null(decode_next_pc(DC, end - 1));
	munmap(page, 2 * PAGE);
}

static void misuse_names_the_call(void **state)
{
	(void)state;
	static const char *const messages[] = { "opnd_get_reg: needs a register operand",
						"instr_get_src: needs a position", "DR_DISASM_ARM is for ARM",
						"set_x86_mode: needs false",
						"instrlist_append: needs an instruction that is in no list" };
	for (size_t i = 0; i < COUNT(messages); i++) {
		int ends[2], status;
		assert_int_equal(pipe(ends), 0);
		fflush(NULL);
		pid_t child = fork();
		if (!child) {
			static instrlist_t list;
			dup2(ends[1], STDERR_FILENO);
			instrlist_append(&list, decoded("90"));
			if (i == 0)
				opnd_get_reg(OPND_CREATE_INT8(0));
			else if (i == 1)
				instr_get_src(instrlist_first(&list), 0);
			else if (i == 2)
				disassemble_set_syntax(DR_DISASM_ARM);
			else if (i == 3)
				set_x86_mode(DC, true);
			instrlist_append(&list, instrlist_first(&list));
			_exit(0);
		}
		close(ends[1]);
		char text[256] = "";
		assert_true(waitpid(child, &status, 0) == child && read(ends[0], text, sizeof(text) - 1) > 0);
		close(ends[0]);
		check(strstr(text, messages[i]) && WEXITSTATUS(status) == 125, "got %s\n", text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opcodes_and_operands_are_as_clients_expect),
		cmocka_unit_test(each_syntax_is_written),
		cmocka_unit_test(only_what_is_sure_to_be_written_counts),
		cmocka_unit_test(registers_have_parts),
		cmocka_unit_test(addresses_are_computed),
		cmocka_unit_test(conditions_are_the_processors),
		cmocka_unit_test(a_copy_of_a_list_runs),
		cmocka_unit_test(edits_are_encoded),
		cmocka_unit_test(nothing_past_an_instruction_is_read),
		cmocka_unit_test(misuse_names_the_call),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
