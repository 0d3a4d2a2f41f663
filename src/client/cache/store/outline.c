#include "client/cache/store/outline.h"

// What follows an opcode. The low bits are an immediate's size.
enum {
	SIZE = 7,
	M = 1 << 3,       // a ModRM byte
	WORD = 1 << 4,    // an operand-size prefix halves the immediate
	SPECIAL = 1 << 5, // see special()
	PREFIX = 1 << 6,
	// For the tables.
	O = 0,
	B = 1,
	Z = 4 | WORD,
	MB = M | B,
	MZ = M | Z,
	S = SPECIAL,
	SB = S | B,
	SD = S | 4,
	SM = S | M,
	P = PREFIX,
};

// clang-format off
static const uint8_t first_map[256] = {
	M,  M,  M,  M,  B,  Z,  S,  S,  M,  M,  M,  M,  B,  Z,  S,  S,
	M,  M,  M,  M,  B,  Z,  S,  S,  M,  M,  M,  M,  B,  Z,  S,  S,
	M,  M,  M,  M,  B,  Z,  P,  S,  M,  M,  M,  M,  B,  Z,  P,  S,
	M,  M,  M,  M,  B,  Z,  P,  S,  M,  M,  M,  M,  B,  Z,  P,  S,
	P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,  P,
	O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  O,
	S,  S,  S,  M,  P,  P,  P,  P,  Z,  MZ, B,  MB, O,  O,  O,  O,
	SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB, SB,
	MB, MZ, S,  MB, M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  SM, SM,
	O,  O,  O,  O,  O,  O,  O,  O,  O,  O,  S,  O,  O,  O,  O,  O,
	S,  S,  S,  S,  S,  S,  S,  S,  B,  Z,  S,  S,  S,  S,  S,  S,
	B,  B,  B,  B,  B,  B,  B,  B,  S,  S,  S,  S,  S,  S,  S,  S,
	MB, MB, S|2, S, S,  S,  MB, S|MZ, 3, O, S|2, S, S,  SB, S,  S,
	M,  M,  M,  M,  S,  S,  S,  O,  M,  SM, M,  M,  M,  SM, M,  M,
	SB, SB, SB, SB, B,  B,  B,  B,  SD, SD, S,  SB, O,  O,  O,  O,
	P,  S,  P,  P,  S,  O,  SM, SM, O,  O,  O,  O,  O,  O,  M,  SM,
};

static const uint8_t second_map[256] = {
	M,  M,  M,  M,  S,  S,  O,  O,  O,  O,  S,  S,  S,  M,  O,  MB,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	B,  B,  B,  B,  S,  S,  S,  S,  M,  M,  M,  M,  M,  M,  M,  M,
	O,  O,  O,  O,  S,  O,  S,  O,  S,  S,  S,  S,  S,  S,  S,  S,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	MB, MB, MB, MB, M,  M,  M,  O,  SM, M,  M,  M,  M,  M,  M,  M,
	SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD, SD,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	O,  O,  O,  M,  MB, M,  M,  M,  O,  S,  O,  M,  MB, M,  SM, M,
	M,  M,  M,  M,  M,  SM, M,  M,  M,  SM, MB, M,  M,  M,  M,  M,
	M,  M,  MB, M,  MB, MB, MB, SM, O,  O,  O,  O,  O,  O,  O,  O,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,
	M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  M,  SM,
};
// clang-format on

enum { REX_W = 8, GS_NUMBER = 5 };

struct reading {
	struct outline outline;
	const uint8_t *next; // past the opcode
	unsigned follows;
	uint8_t sse_prefix;
	bool is_short; // has an operand-size prefix that counts
};

static unsigned middle_of(uint8_t modrm)
{
	return modrm >> 3 & 7;
}

static void read_vex(struct reading *r, unsigned payload_bytes, unsigned map)
{
	uint8_t opcode = r->next[payload_bytes];
	r->next += payload_bytes + 1;
	r->outline.has_vex = true;
	r->outline.map = (uint8_t)map;
	r->follows = map == 1 && opcode == 0x77 ? O
		     : map == 1                 ? M | (second_map[opcode] == MB)
		     : map == 3 || map == 8     ? MB
		     : map == 10                ? M | 4
						: M;
}

static enum role special_second(struct reading *r, uint8_t opcode)
{
	uint8_t modrm = r->next[0];
	switch (opcode) {
	case 0x05:
		return ROLE_SYSCALL;
	case 0x0b:
	case 0xb9:
	case 0xff:
		return ROLE_STOP;
	case 0x34:
	case 0xa9:
	case 0xb5:
		return ROLE_ODD;
	case 0x38:
	case 0x3a:
		r->next++;
		r->outline.map = opcode == 0x38 ? 2 : 3;
		r->follows = opcode == 0x38 ? M : MB;
		return ROLE_PLAIN;
	case 0x78: // extrq and insertq
		r->follows = r->sse_prefix ? M | 2 : M;
		return ROLE_PLAIN;
	case 0x80 ... 0x8f:
		return r->is_short ? ROLE_ODD : ROLE_BRANCH;
	case 0xae:
		if (modrm >= 0xc0)
			return r->sse_prefix == 0xf3 && middle_of(modrm) == 3 ? ROLE_ODD : ROLE_PLAIN;
		return !r->sse_prefix && (0x51 >> middle_of(modrm) & 1) ? ROLE_SAVES_FPU : ROLE_PLAIN;
	case 0xc7:
		return middle_of(modrm) == 4 ? ROLE_SAVES_FPU : ROLE_PLAIN;
	default:
		return ROLE_INVALID;
	}
}

static enum role special(struct reading *r, uint8_t opcode)
{
	static const uint8_t group_five[8] = {
		ROLE_PLAIN,         ROLE_PLAIN, ROLE_CALL_INDIRECT, ROLE_ODD,
		ROLE_JUMP_INDIRECT, ROLE_ODD,   ROLE_PLAIN,         ROLE_STOP
	};
	uint8_t modrm = r->next[0];
	switch (opcode) {
	case 0x0f:
		r->next++;
		r->outline.map = 1;
		r->follows = second_map[modrm];
		return r->follows & SPECIAL ? special_second(r, modrm) : ROLE_PLAIN;
	case 0x62:
		read_vex(r, 3, modrm & 7);
		return ROLE_PLAIN;
	case 0x70 ... 0x7f:
		return ROLE_BRANCH;
	case 0x8e:
		return middle_of(modrm) == GS_NUMBER ? ROLE_ODD : ROLE_PLAIN;
	case 0x8f:
		if ((modrm & 31) >= 8)
			read_vex(r, 2, modrm & 31);
		return ROLE_PLAIN;
	case 0xa0 ... 0xa3:
		r->outline.immediate_size = r->outline.is_narrow ? 4 : 8;
		return ROLE_PLAIN;
	case 0xa4 ... 0xa7:
	case 0xaa ... 0xaf:
		return ROLE_STRING;
	case 0xb8 ... 0xbf:
		r->outline.immediate_size = r->outline.rex & REX_W ? 8 : r->is_short ? 2 : 4;
		return ROLE_PLAIN;
	case 0xc2:
	case 0xc3:
		return ROLE_RETURN;
	case 0xc4:
		read_vex(r, 2, modrm & 31);
		return ROLE_PLAIN;
	case 0xc5:
		read_vex(r, 1, 1);
		return ROLE_PLAIN;
	case 0xc7:
		return modrm != 0xf8 ? ROLE_PLAIN : r->is_short ? ROLE_ODD : ROLE_XBEGIN;
	case 0xca:
	case 0xcb:
	case 0xcf:
		return ROLE_ODD;
	case 0xcc:
	case 0xcd:
	case 0xf1:
		return ROLE_TRAP;
	case 0xd9:
	case 0xdd:
		return modrm < 0xc0 && middle_of(modrm) == 6 ? ROLE_SAVES_FPU : ROLE_PLAIN;
	case 0xe0 ... 0xe3:
		return ROLE_LOOP;
	case 0xe8:
		return r->is_short ? ROLE_ODD : ROLE_CALL;
	case 0xe9:
		return r->is_short ? ROLE_ODD : ROLE_JUMP;
	case 0xeb:
		return ROLE_JUMP;
	case 0xf4:
		return ROLE_STOP;
	case 0xf6:
	case 0xf7:
		r->follows = middle_of(modrm) > 1 ? M : opcode == 0xf6 ? MB : MZ;
		return ROLE_PLAIN;
	case 0xff:
		return group_five[middle_of(modrm)];
	default:
		return ROLE_INVALID;
	}
}

// Past the ModRM byte and all that it calls for.
static inline __attribute__((always_inline)) const uint8_t *past_operand(const uint8_t *modrm)
{
	unsigned mode = *modrm >> 6, has_index = (mode != 3) & ((*modrm & 7) == 4);
	unsigned has_no_base = (mode == 0) & ((modrm[has_index] & 7) == 5);
	return modrm + 1 + has_index + (0x0410 >> 4 * mode & 7) + 4UL * has_no_base;
}

static bool is_pc_relative(uint8_t modrm)
{
	return (modrm & 0xc7) == 5;
}

static __attribute__((noinline)) struct outline outline_slowly(const uint8_t *bytes)
{
	struct reading r = { .next = bytes };
	uint8_t opcode;
	while ((r.follows = first_map[opcode = *r.next++]) & PREFIX) {
		r.outline.rex = opcode >> 4 == 4 ? opcode : 0;
		if (r.outline.rex && !(first_map[*r.next] & PREFIX))
			continue;
		if (r.next == bytes + OUTLINE_LONGEST)
			return (struct outline){ .size = 1, .role = ROLE_INVALID };
		r.is_short |= opcode == 0x66;
		r.outline.is_narrow |= opcode == 0x67;
		if (opcode == 0x66 || opcode >= 0xf2)
			r.sse_prefix = opcode;
	}
	r.is_short &= !(r.outline.rex & REX_W);
	r.outline.opcode_at = (uint8_t)(r.next - 1 - bytes);
	if (r.follows & SPECIAL)
		r.outline.role = special(&r, opcode);
	if (r.follows & M) {
		r.outline.modrm_at = (uint8_t)(r.next - bytes);
		r.outline.is_pc_relative = is_pc_relative(*r.next);
		r.next = past_operand(r.next);
	}
	r.outline.immediate_size += (r.follows & SIZE) >> (r.is_short && (r.follows & WORD));
	r.outline.size = (uint8_t)(r.next - bytes + r.outline.immediate_size);
	if (r.outline.size > OUTLINE_LONGEST)
		return (struct outline){ .size = 1, .role = ROLE_INVALID };
	return r.outline;
}

// Most instructions have no prefix but REX, and need no more than the tables. Which of those one is cannot be
// foreseen, so this takes no branch on it.
struct outline outline_of(const uint8_t *bytes)
{
	unsigned has_rex = *bytes >> 4 == 4, has_escape = bytes[has_rex] == 0x0f;
	const uint8_t *opcode = bytes + has_rex + has_escape;
	unsigned follows = (has_escape ? second_map : first_map)[*opcode];
	bool is_branch = *opcode >> 4 == 7 + has_escape, is_call = (*opcode == 0xe8) & !has_escape;
	if ((follows & (SPECIAL | PREFIX)) && !(is_branch | is_call))
		return outline_slowly(bytes);
	unsigned has_modrm = follows / M & 1, head = has_rex + has_escape + 1;
	unsigned operand = (unsigned)(past_operand(opcode + 1) - (opcode + 1)) & -has_modrm;
	return (struct outline){ .size = (uint8_t)(head + operand + (follows & SIZE)),
				 .role = (uint8_t)(is_branch * ROLE_BRANCH + is_call * ROLE_CALL),
				 .opcode_at = (uint8_t)has_rex,
				 .modrm_at = (uint8_t)(head & -has_modrm),
				 .rex = (uint8_t)(*bytes & -has_rex),
				 .map = (uint8_t)has_escape,
				 .immediate_size = follows & SIZE,
				 .is_pc_relative = has_modrm & is_pc_relative(opcode[1]) };
}

static bool only_loads(struct outline outline, uint8_t opcode, unsigned middle)
{
	if (outline.map == 1)
		return opcode == 0x10 || (opcode >= 0x18 && opcode <= 0x1f) || opcode == 0x28 ||
		       opcode == 0x2a || (opcode >= 0x2c && opcode <= 0x6f) || opcode == 0xaf ||
		       (opcode & 0xf6) == 0xb6;
	if (outline.map)
		return false;
	switch (opcode) {
	case 0x00 ... 0x37:
		return opcode & 2;
	case 0x38 ... 0x6b:
	case 0x84 ... 0x85:
	case 0x8a ... 0x8b:
	case 0x8d:
		return true;
	case 0x80 ... 0x83:
		return middle == 7;
	case 0xf6 ... 0xf7:
		return middle != 2 && middle != 3;
	default:
		return opcode == 0xff && middle > 1;
	}
}

bool outline_may_store(struct outline outline, const uint8_t *bytes)
{
	if (!outline.modrm_at)
		return outline.role == ROLE_STRING || (bytes[outline.opcode_at] & 0xfe) == 0xa2;
	const uint8_t *modrm = bytes + outline.modrm_at;
	bool is_on_stack = !outline.has_vex && !(outline.rex & 3) &&
			   ((*modrm & 7) == 4 ? modrm[1] == 0x24 : (*modrm & 7) == 5 && *modrm >= 0x40);
	return *modrm < 0xc0 && !is_on_stack && !only_loads(outline, modrm[-1], middle_of(*modrm));
}
