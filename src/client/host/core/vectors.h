// Keeps the program's vector, mask and x87 registers from code that may change them. Plain moves take a tenth
// of the time of xsave. For files that are built with general registers alone.
#pragma once

#include "client/host/core/needs.h"
#include "dr_defines.h"

extern __attribute__((visibility("hidden"))) struct vector_features {
	bool has_avx, has_avx512;
} vector_features;

struct saved_units {
	bool has_x87;
	uint16_t x87_status;
	uint32_t mxcsr;
	uint8_t x87[108];
};

#define EACH(numbers, line) ".irp n, " numbers "\n" line "\n.endr\n"
#define LOW "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define HIGH "16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"
#define MASKS "0, 1, 2, 3, 4, 5, 6, 7"
#define ON_VECTORS(context, lines) __asm__ volatile(lines : : "r"((context)->simd) : "memory")

static inline bool has_upper_halves(const dr_mcontext_t *context)
{
	uint64_t any = 0;
	for (int word = 2; word < (vector_features.has_avx512 ? 8 : 4); word += 2)
#pragma GCC unroll 16
		for (int i = 0; i < 16; i++)
			// NOLINTNEXTLINE(clang-analyzer-core.*): assembly filled them
			any |= context->simd[i].u64[word] | context->simd[i].u64[word + 1];
	return any;
}

static inline void wide_vectors_save(dr_mcontext_t *context)
{
	if (vector_features.has_avx512)
		ON_VECTORS(context, EACH(LOW ", " HIGH, "vmovdqu64 %%zmm\\n, 64*\\n(%0)")
					    EACH(MASKS, "kmovq %%k\\n, 2048+8*\\n(%0)"));
	else
		ON_VECTORS(context, EACH(LOW, "vmovups %%ymm\\n, 64*\\n(%0)"));
}

// Upper halves that were clear must be left so in the CPU's own books, or its SSE code runs slowly.
static inline void wide_vectors_restore(const dr_mcontext_t *context)
{
	if (vector_features.has_avx512)
		ON_VECTORS(context, EACH(HIGH, "vmovdqu64 64*\\n(%0), %%zmm\\n")
					    EACH(MASKS, "kmovq 2048+8*\\n(%0), %%k\\n"));
	if (!has_upper_halves(context))
		ON_VECTORS(context, "vzeroupper\n" EACH(LOW, "movups 64*\\n(%0), %%xmm\\n"));
	else if (vector_features.has_avx512)
		ON_VECTORS(context, EACH(LOW, "vmovdqu64 64*\\n(%0), %%zmm\\n"));
	else
		ON_VECTORS(context, EACH(LOW, "vmovups 64*\\n(%0), %%ymm\\n"));
}

// At a call or a return the x87 stack is empty or has a result or two, which its status word shows.
static inline void float_units_save(struct saved_units *units, bool is_anywhere)
{
	enum { X87_TOP = 0x3800, MXCSR_FLAGS = 0x3f };
	static const uint32_t usual_mxcsr = 0x1f80;
	__asm__ volatile("stmxcsr %0; fnstsw %1" : "=m"(units->mxcsr), "=m"(units->x87_status));
	if ((units->mxcsr & ~MXCSR_FLAGS) != usual_mxcsr)
		__asm__ volatile("ldmxcsr %0" : : "m"(usual_mxcsr));
	units->has_x87 = is_anywhere || (units->x87_status & X87_TOP);
	if (units->has_x87)
		__asm__ volatile("fnsave %0" : "=m"(units->x87));
}

static inline void float_units_restore(struct saved_units *units)
{
	uint16_t status, environment[14];
	__asm__ volatile("ldmxcsr %1; fnstsw %0" : "=m"(status) : "m"(units->mxcsr));
	if (units->has_x87) {
		__asm__ volatile("frstor %0" : : "m"(units->x87));
	} else if (status != units->x87_status) {
		__asm__ volatile("fnstenv %0" : "=m"(environment));
		environment[2] = units->x87_status;
		environment[4] = UINT16_MAX; // all empty
		__asm__ volatile("fldenv %0" : : "m"(environment));
	}
}

static inline __attribute__((always_inline)) void
vectors_save(dr_mcontext_t *context, struct saved_units *units, enum needs needs, bool is_anywhere)
{
	if ((needs & NEEDS_WIDE) && vector_features.has_avx)
		wide_vectors_save(context);
	else if (needs & (NEEDS_XMM | NEEDS_WIDE))
		ON_VECTORS(context, EACH(LOW, "movups %%xmm\\n, 64*\\n(%0)"));
	if (needs & NEEDS_FLOAT)
		float_units_save(units, is_anywhere);
}

static inline __attribute__((always_inline)) void vectors_restore(const dr_mcontext_t *context,
								  struct saved_units *units, enum needs needs)
{
	if (needs & NEEDS_FLOAT)
		float_units_restore(units);
	if ((needs & NEEDS_WIDE) && vector_features.has_avx)
		wide_vectors_restore(context);
	else if (needs & (NEEDS_XMM | NEEDS_WIDE))
		ON_VECTORS(context, EACH(LOW, "movups 64*\\n(%0), %%xmm\\n"));
}

#undef EACH
#undef LOW
#undef HIGH
#undef MASKS
#undef ON_VECTORS
