// Instructions are decoded, encoded from their operands at another address, and decoded again. Zydis by
// itself judges whether they still mean the same, and objdump gives their lengths. With --whole, all of cc1
// is taken.
#include <Zydis/Zydis.h>

#include "support.h"

enum { MOVED_BY = 0x12345678, FIRST_INSTRUCTIONS = 100000 };

static bool takes_whole_files;

struct judged {
	ZydisDecodedInstruction z;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t address;
};

static void judge(const byte *bytes, uint64_t address, struct judged *judged)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	judged->address = address;
	assert_true(ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, 15, &judged->z, judged->operands)));
	// Zydis 4.0 finds %r13d for a base where the processor, and objdump, find none.
	for (size_t i = 0; i < judged->z.operand_count_visible; i++)
		if (judged->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    (judged->z.attributes & ZYDIS_ATTRIB_HAS_SIB) && judged->z.raw.modrm.mod == 0 &&
		    judged->z.raw.sib.base == 5)
			judged->operands[i].mem = (ZydisDecodedOperandMem){
				judged->operands[i].mem.type,  judged->operands[i].mem.segment,
				ZYDIS_REGISTER_NONE,           judged->operands[i].mem.index,
				judged->operands[i].mem.scale, { true, judged->z.raw.disp.value }
			};
}

// An immediate, a displacement, or the address that either leads to.
static uint64_t number_in(const struct judged *j, size_t i)
{
	const ZydisDecodedOperand *o = &j->operands[i];
	ZyanU64 address;
	if (ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&j->z, o, j->address, &address)))
		return j->z.address_width == 32 && o->type == ZYDIS_OPERAND_TYPE_MEMORY ? (uint32_t)address
											: address;
	if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return (uint64_t)o->mem.disp.value;
	return j->z.operand_width < 64 ? o->imm.value.u & ((1ULL << j->z.operand_width) - 1) : o->imm.value.u;
}

static ZydisRegister segment_of(const ZydisDecodedOperand *o)
{
	return o->mem.segment >= ZYDIS_REGISTER_FS && o->mem.type != ZYDIS_MEMOP_TYPE_AGEN ? o->mem.segment
											   : 0;
}

static ZydisRegister base_of(const ZydisDecodedOperand *o)
{
	return o->mem.base == ZYDIS_REGISTER_RIP || o->mem.base == ZYDIS_REGISTER_EIP ? 0 : o->mem.base;
}

static bool is_same_operand(const struct judged *a, size_t i, const struct judged *b, size_t k)
{
	const ZydisDecodedOperand *x = &a->operands[i], *y = &b->operands[k];
	if (x->type != y->type)
		return false;
	if (x->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return x->reg.value == y->reg.value;
	return number_in(a, i) == number_in(b, k) &&
	       (x->type != ZYDIS_OPERAND_TYPE_MEMORY ||
		(base_of(x) == base_of(y) && x->mem.index == y->mem.index &&
		 (x->mem.scale == y->mem.scale || x->mem.type == ZYDIS_MEMOP_TYPE_MIB) &&
		 segment_of(x) == segment_of(y) &&
		 (x->size == y->size || x->mem.type == ZYDIS_MEMOP_TYPE_AGEN)));
}

static bool means_the_same(const struct judged *a, const struct judged *b)
{
	const ZydisInstructionAttributes kept =
		ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_NOTRACK | ZYDIS_ATTRIB_HAS_BND;
	const ZydisInstructionAttributes repeats =
		ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
	if (a->z.mnemonic != b->z.mnemonic || ((a->z.attributes ^ b->z.attributes) & kept) ||
	    !(a->z.attributes & repeats) != !(b->z.attributes & repeats))
		return false;
	if (a->z.mnemonic == ZYDIS_MNEMONIC_NOP)
		return true;
	if (a->z.operand_count != b->z.operand_count || a->z.avx.broadcast.mode != b->z.avx.broadcast.mode ||
	    a->z.avx.rounding.mode != b->z.avx.rounding.mode || a->z.avx.has_sae != b->z.avx.has_sae ||
	    (a->z.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING) !=
		    (b->z.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING))
		return false;
	for (size_t i = 0; i < a->z.operand_count; i++)
		if (!is_same_operand(a, i, b, i))
			return false;
	return true;
}

static bool is_faithful(const byte *original, uint64_t address, size_t length, const byte *code,
			uint64_t moved, bool is_relative)
{
	if (!is_relative && !memcmp(original, code, length))
		return true;
	struct judged before, after;
	judge(original, address, &before);
	judge(code, moved, &after);
	return means_the_same(&before, &after);
}

// Returns the length, or 0 if the bytes are no instruction. Counts and prints what goes wrong.
static size_t make_round_trip(byte *bytes, uint64_t address, size_t *failures)
{
	instr_t first, second;
	instr_init(DC, &first);
	instr_init(DC, &second);
	byte *end = decode_from_copy(DC, bytes, (byte *)address, &first);
	if (!end)
		return 0;
	size_t length = (size_t)(end - bytes);
	// A target must stay in reach.
	uint64_t moved = address + MOVED_BY;
	bool is_relative = instr_get_rel_data_or_instr_target(&first, &end);
	if (is_relative)
		moved = (uint64_t)end + (instr_is_cti_short(&first) ? 50 : MOVED_BY);

	byte code[32] = { 0 };
	end = instr_encode_to_copy(DC, &first, code, (byte *)moved);
	bool is_good = end && is_faithful(bytes, address, length, code, moved, is_relative);
	instr_set_raw_bits_valid(&first, false);
	end = instr_encode_to_copy(DC, &first, code, (byte *)moved);
	is_good = is_good && end == code + instr_length(DC, &first) &&
		  decode_from_copy(DC, code, (byte *)moved, &second) == end && instr_same(&first, &second) &&
		  is_faithful(bytes, address, length, code, moved, is_relative);
	if (!is_good && ++*failures <= 40)
		print_error("%s (%s) became %s (%s)\n", to_hex(bytes, length), text_of(&first),
			    end ? to_hex(code, (size_t)(end - code)) : "nothing", text_of(&second));
	instr_free(DC, &first);
	instr_free(DC, &second);
	return length;
}

// `file` is a word for the shell.
static void check_file(const char *file, size_t most)
{
	char *command = text_format("objdump -d -j .text --insn-width=16 %s 2>/dev/null", file), line[4096];
	FILE *listing = popen(command, "r"); // NOLINT(cert-env33-c)
	free(command);
	size_t count = 0, failures = 0;
	while (count < most && fgets(line, sizeof(line), listing)) {
		char *hex, *text;
		uint64_t address = strtoull(line, &hex, 16);
		if (strncmp(hex, ":\t", 2) != 0 || !(text = strchr(hex + 2, '\t')))
			continue;
		*text++ = 0;
		byte bytes[32] = { 0 };
		size_t size = from_hex(hex + 1, bytes);
		// objdump joins an fwait to what follows.
		size_t waits = bytes[0] == 0x9b && size > 1;
		size_t length = make_round_trip(bytes + waits, address + waits, &failures);
		check(waits + length == size, "%lx: %s has %zu bytes, not %zu", address, text, size,
		      waits + length);
		count++;
	}
	pclose(listing);
	print_message("%zu instructions of %s\n", count, file);
	assert_true(count >= FIRST_INSTRUCTIONS);
	assert_int_equal(failures, 0);
}

static void libc_survives(void **state)
{
	(void)state;
	check_file("\"$(gcc -print-file-name=libc.so.6)\"", SIZE_MAX);
}

static void python_survives(void **state)
{
	(void)state;
	check_file("/usr/bin/python3", SIZE_MAX);
}

static void cc1_survives(void **state)
{
	(void)state;
	check_file("\"$(gcc -print-prog-name=cc1)\"", takes_whole_files ? SIZE_MAX : FIRST_INSTRUCTIONS);
}

static void rarities_survive(void **state)
{
	(void)state;
	static const char *const cases[] = { "67 49 39 3c e5 0b 27 fb 16",
					     "67 db 0c a5 a7 7d c7 9d",
					     "67 8d 1d d6 d4 ee fe",
					     "c4 43 f9 60 1a 73",
					     "66 48 0f 3a 61 c1 00",
					     "f3 0f a7 c0",
					     "48 0f 07",
					     "66 cb",
					     "48 cf",
					     "0f 1a 0c 43" };
	size_t failures = 0;
	for (size_t i = 0; i < COUNT(cases); i++) {
		byte bytes[32] = { 0 };
		size_t size = from_hex(cases[i], bytes);
		assert_int_equal(make_round_trip(bytes, 0x10000000, &failures), size);
	}
	assert_int_equal(failures, 0);
}

// These reach what compilers seldom emit.
static void random_instructions_survive(void **state)
{
	(void)state;
	static const char *const leads[] = { "",      "",         "66",    "48",       "4d",       "67",
					     "65",    "f0",       "f3",    "f2",       "0f",       "66 0f",
					     "f3 0f", "f2 48 0f", "0f 38", "66 0f 38", "66 0f 3a", "c5",
					     "c4 e2", "c4 43",    "8f e8", "8f e9",    "62 f1",    "62 62",
					     "62 d3", "62 f5",    "62 f6" };
	uint64_t seed = 1;
	size_t count = 0, failures = 0;
	for (size_t i = 0; i < (takes_whole_files ? 3000000 : 400000); i++) {
		byte bytes[32];
		for (size_t k = from_hex(leads[i % COUNT(leads)], bytes); k < sizeof(bytes); k++)
			bytes[k] = (byte)next_random(&seed);
		count += make_round_trip(bytes, 0x10000000, &failures) != 0;
	}
	assert_true(count > 100000);
	assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
	takes_whole_files = argc == 2 && !strcmp(argv[1], "--whole");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_survives),
		cmocka_unit_test(python_survives),
		cmocka_unit_test(cc1_survives),
		cmocka_unit_test(rarities_survive),
		cmocka_unit_test(random_instructions_survive),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
