#include "client/ir/generate/survey.h"

#include <string.h>

#include "base/memory.h"

typedef void visitor(const struct meaning *meaning);

// After `lead`: each opcode, with each ModRM byte that may select another instruction.
static void survey_map(visitor *visit, const uint8_t *lead, size_t size, unsigned rm_step)
{
	uint8_t bytes[2 * ZYDIS_MAX_INSTRUCTION_LENGTH] = { 0 };
	memcpy(bytes, lead, size);
	for (unsigned opcode = 0; opcode < 256; opcode++) {
		for (unsigned i = 0; i < 8 + 64; i += i < 8 ? 1 : rm_step) {
			bytes[size] = (uint8_t)opcode;
			bytes[size + 1] = (uint8_t)(i < 8 ? i << 3 | 4 : 0xc0 | (i - 8));
			bytes[size + 2] = 0x3b; // for memory: (%rbx,%rdi)
			struct meaning m;
			bool is_valid = meaning_of(bytes, &m);
			size_t modrm_at = is_valid ? m.z.raw.modrm.offset : 0;
			// With a prefix for an opcode, it is found in its own turn.
			if (is_valid && m.z.opcode == opcode && (!modrm_at || modrm_at == size + 1))
				visit(&m);
			if (is_valid && !modrm_at)
				break;
		}
	}
}

static void survey_legacy(visitor *visit)
{
	static const char *const prefixes[] = { "",         "\x48",     "\x66",     "\xf3",     "\xf2",
						"\x66\x48", "\xf3\x48", "\xf2\x48", "\x66\xf3", "\x66\xf2" };
	static const char *const escapes[] = { "", "\x0f", "\x0f\x38", "\x0f\x3a" };
	for (size_t p = 0; p < COUNT(prefixes); p++) {
		for (size_t e = 0; e < COUNT(escapes); e++) {
			char lead[8];
			size_t size = (size_t)(stpcpy(stpcpy(lead, prefixes[p]), escapes[e]) - lead);
			survey_map(visit, (uint8_t *)lead, size, 1);
		}
	}
	// 3DNow! has its opcode last.
	for (unsigned opcode = 0; opcode < 256; opcode++) {
		struct meaning m;
		if (meaning_of((const uint8_t[ZYDIS_MAX_INSTRUCTION_LENGTH]){ 0x0f, 0x0f, 0x03,
									      (uint8_t)opcode },
			       &m))
			visit(&m);
	}
}

void survey_instructions(visitor *visit)
{
	survey_legacy(visit);
	// `bits` has W, then the vector's length, then the prefix.
	for (unsigned map = 1; map <= 10; map++) {
		for (unsigned bits = 0; bits < 16 && (map <= 3 || map >= 8); bits++) {
			uint8_t lead[] = { map >= 8 ? 0x8f : 0xc4, (uint8_t)(0xe0 | map),
					   (uint8_t)((bits & 8) << 4 | 0x78 | (bits & 7)) };
			survey_map(visit, lead, sizeof(lead), map == 2 ? 2 : 8);
		}
	}
	for (unsigned map = 1; map <= 6; map++) {
		for (unsigned bits = 0; bits < 8; bits++) {
			for (unsigned length = 0; length < 3; length++) {
				for (unsigned mask = 0; mask < 2 && map != 4; mask++) {
					uint8_t lead[] = { 0x62, (uint8_t)(0xf0 | map),
							   (uint8_t)((bits & 4) << 5 | 0x7c | (bits & 3)),
							   (uint8_t)(length << 5 | 8 | mask) };
					survey_map(visit, lead, sizeof(lead), 9);
				}
			}
		}
	}
}
