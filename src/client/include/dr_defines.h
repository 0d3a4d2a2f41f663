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

#define MAXIMUM_PATH 512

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
