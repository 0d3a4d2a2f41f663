// The basic types of the client interface.
#pragma once

#if defined(WINDOWS) || defined(MACOS) || defined(X86_32) || defined(ARM_32) || defined(ARM_64) || \
	!defined(__x86_64__)
#error "Stylet runs clients on x86-64 Linux only: build with -DLINUX -DX86_64"
#endif

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#ifndef LINUX
#define LINUX 1
#endif
#ifndef UNIX
#define UNIX 1
#endif
#ifndef X86
#define X86 1
#endif
#ifndef X86_64
#define X86_64 1
#endif
#ifndef X64
#define X64 1
#endif

#ifdef __cplusplus
#define DR_API extern "C" __attribute__((visibility("default")))
#else
#define DR_API __attribute__((visibility("default")))
#endif
#define DR_EXPORT DR_API

#define LINK_ONCE __attribute__((weak))
#define WEAK __attribute__((weak))
#define NOINLINE __attribute__((__noinline__))
#define INLINE_FORCED inline
#define ALIGN_VAR(bytes) __attribute__((aligned(bytes)))
#define DR_FALLTHROUGH __attribute__((__fallthrough__))
#define CAST_TO_bool(value) (!!(value))

// Marks for parameters, which say nothing to the compiler.
#define DR_PARAM_IN
#define DR_PARAM_OUT
#define DR_PARAM_INOUT

// For sources that are also built for other machines.
#define IF_X86(x) x
#define IF_X86_ELSE(x, y) x
#define IF_X86_(x) x,
#define _IF_X86(x) , x
#define IF_NOT_X86(x)
#define _IF_NOT_X86(x)
#define IF_X64(x) x
#define IF_X64_ELSE(x, y) x
#define IF_X64_(x) x,
#define _IF_X64(x) , x
#define IF_NOT_X64(x)
#define _IF_NOT_X64(x)
#define IF_X86_64(x) x
#define IF_X86_64_ELSE(x, y) x
#define IF_X86_64_(x) x,
#define _IF_X86_64(x) , x
#define IF_NOT_X86_64(x)
#define _IF_NOT_X86_64(x)
#define IF_ARM(x)
#define IF_ARM_ELSE(x, y) y
#define IF_ARM_(x)
#define _IF_ARM(x)
#define IF_NOT_ARM(x) x
#define _IF_NOT_ARM(x) , x
#define IF_AARCH64(x)
#define IF_AARCH64_ELSE(x, y) y
#define IF_AARCH64_(x)
#define _IF_AARCH64(x)
#define IF_NOT_AARCH64(x) x
#define _IF_NOT_AARCH64(x) , x
#define IF_AARCHXX(x)
#define IF_AARCHXX_ELSE(x, y) y
#define IF_AARCHXX_(x)
#define _IF_AARCHXX(x)
#define IF_NOT_AARCHXX(x) x
#define _IF_NOT_AARCHXX(x) , x
#define IF_RISCV64(x)
#define IF_RISCV64_ELSE(x, y) y
#define IF_RISCV64_(x)
#define _IF_RISCV64(x)
#define IF_NOT_RISCV64(x) x
#define _IF_NOT_RISCV64(x) , x
#define IF_X86_32(x)
#define IF_AARCHXX_OR_RISCV64(x)
#define IF_AARCHXX_OR_RISCV64_ELSE(x, y) y
#define IF_AARCHXX_OR_RISCV64_(x)
#define _IF_AARCHXX_OR_RISCV64(x)

// Conversions for the dr_printf() family.
#define INT64_FORMAT "l"
#define UINT64_FORMAT_CODE "lu"
#define INT64_FORMAT_CODE "ld"
#define UINT64_FORMAT_STRING "%lu"
#define INT64_FORMAT_STRING "%ld"
#define HEX64_FORMAT_STRING "%lx"
#define ZHEX64_FORMAT_STRING "%016lx"
#define HEX32_FORMAT_STRING "%x"
#define ZHEX32_FORMAT_STRING "%08x"
#define PFMT "%016lx"
#define PIFMT "%lx"
#define SZFMT "%lu"
#define SSZFMT "%ld"
#define SZFC "lu"
#define SSZFC "ld"
#define PFX "%p"
#define PIFX "0x%lx"
#define PIDFMT "%d"
#define TIDFMT "%d"

#define MAXIMUM_PATH 512
#define INVALID_FILE (-1)
#define INVALID_PROCESS_ID ((process_id_t)-1)
#define PTR_UINT_0 ((ptr_uint_t)0)
#define PTR_UINT_1 ((ptr_uint_t)1)
#define PTR_UINT_MINUS_1 ((ptr_uint_t)-1)
#ifndef INFINITE
#define INFINITE 0xFFFFFFFF
#endif
// Stands for a `drcontext` where there is no thread.
#define GLOBAL_DCONTEXT ((void *)-1)

typedef unsigned char byte;
typedef signed char sbyte;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef long int64;
typedef unsigned long uint64;
typedef long ptr_int_t;
typedef unsigned long ptr_uint_t;
typedef unsigned long reg_t;
typedef byte *app_pc;
typedef byte *cache_pc;
typedef size_t app_rva_t;
typedef pid_t thread_id_t;
typedef pid_t process_id_t;
typedef uint client_id_t;
typedef int file_t;
typedef ushort reg_id_t;
typedef void (*generic_func_t)(void);
typedef struct _instr_t instr_t;
typedef struct _instrlist_t instrlist_t;
typedef struct _module_data_t module_data_t;

typedef enum {
	DR_MC_INTEGER = 1,
	DR_MC_CONTROL = 2, // xsp, xflags and pc
	DR_MC_MULTIMEDIA = 4,
	DR_MC_ALL = 7,
} dr_mcontext_flags_t;

typedef union _dr_xmm_t {
	uint64 u64[2];
	uint u32[4];
	byte u8[16];
	reg_t reg[2];
} dr_xmm_t;

typedef union _dr_ymm_t {
	uint64 u64[4];
	uint u32[8];
	byte u8[32];
	reg_t reg[4];
} dr_ymm_t;

typedef union _dr_zmm_t {
	uint64 u64[8];
	uint u32[16];
	byte u8[64];
	reg_t reg[8];
} dr_zmm_t;

typedef uint64 dr_opmask_t;

#define MCXT_NUM_SIMD_SLOTS 32
#define MCXT_NUM_SIMD_SSE_AVX_SLOTS 16
#define MCXT_NUM_OPMASK_SLOTS 8

// A thread's registers. Whoever asks for them sets `size` and `flags` first.
typedef struct _dr_mcontext_t {
	size_t size;
	dr_mcontext_flags_t flags;
	// clang-format off
	union { reg_t xdi, rdi; };
	union { reg_t xsi, rsi; };
	union { reg_t xbp, rbp; };
	union { reg_t xsp, rsp; };
	union { reg_t xbx, rbx; };
	union { reg_t xdx, rdx; };
	union { reg_t xcx, rcx; };
	union { reg_t xax, rax; };
	reg_t r8, r9, r10, r11, r12, r13, r14, r15;
	union { reg_t xflags, rflags; };
	union { byte *xip, *pc, *rip; };
	byte padding[48];
	union { dr_zmm_t simd[MCXT_NUM_SIMD_SLOTS], ymm[MCXT_NUM_SIMD_SLOTS]; };
	// clang-format on
	dr_opmask_t opmask[MCXT_NUM_OPMASK_SLOTS];
} dr_mcontext_t;

// Whoever asks for these sets `size` first.
typedef struct _dr_stats_t {
	size_t size;
	uint64 basic_block_count; // built by the code cache
	uint64 peak_num_threads;
	uint64 num_threads_created;
	uint64 num_cache_exits;
} dr_stats_t;
