#include "client/cache/store/pieces.h"

#include "client/cache/store/outline.h"

struct whereabouts pieces_locate(const struct fragment *fragment, uint64_t address)
{
	struct whereabouts where = { .pc = fragment->tag, .kind = PIECE_INTACT };
	uint64_t offset = address - (uint64_t)fragment->code;
	for (const uint8_t *piece = fragment->pieces; *piece != PIECE_END; piece += 3) {
		if (*piece == PIECE_ADDRESS || *piece == PIECE_DISPLACED) {
			*(*piece == PIECE_ADDRESS ? &where.pc : &where.displaced) =
				*(const loose64 *)(piece + 1);
			piece += 6;
		} else if (offset >= piece[2]) {
			offset -= piece[2];
			where.pc += piece[1];
		} else {
			where.kind = *piece & ~PIECE_SAFE;
			where.is_safe = (*piece & PIECE_SAFE) && (!offset || where.kind == PIECE_COPY);
			where.pc += where.kind == PIECE_COPY ? offset : 0;
			break;
		}
	}
	return where;
}

// An open fragment has pieces of eight bytes only past its span.
const uint8_t *pieces_find_copy(const struct fragment *fragment, uint64_t pc)
{
	uint64_t offset = pc - fragment->tag;
	const uint8_t *code = fragment->code;
	for (const uint8_t *piece = fragment->pieces; *piece != PIECE_END; piece += 3) {
		if (!offset && (*piece & PIECE_SAFE))
			return code;
		if (offset < piece[1]) {
			const uint8_t *wanted = code + offset;
			while (*piece == (PIECE_COPY | PIECE_SAFE) && code < wanted)
				code += outline_of(code).size;
			return offset && code == wanted ? code : NULL;
		}
		offset -= piece[1];
		code += piece[2];
	}
	return NULL;
}

uint64_t cache_program_address(uint64_t address)
{
	struct store *store;
	const struct fragment *fragment = fragment_holding(address, &store);
	return fragment ? pieces_locate(fragment, address).pc : 0;
}
