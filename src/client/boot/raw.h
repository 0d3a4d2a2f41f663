// System calls without the C library, and so without errno and %fs. A failure is a negative errno.
#pragma once

#include <asm/unistd.h>
#include <stdint.h>

#define RAW(name, ...) RAW_SIX(__NR_##name __VA_OPT__(, ) __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RAW_SIX(number, a, b, c, d, e, f, ...)                                                      \
	raw_call(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), \
		 (uint64_t)(f))

static inline __attribute__((always_inline)) int64_t raw_call(int64_t number, uint64_t a, uint64_t b,
							      uint64_t c, uint64_t d, uint64_t e, uint64_t f)
{
	register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}
