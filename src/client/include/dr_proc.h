// The processor.
#pragma once

#include "dr_defines.h"

enum { VENDOR_INTEL, VENDOR_AMD, VENDOR_ARM, VENDOR_UNKNOWN };

// As `cpuid` gives them; family and model with their extended parts.
DR_API uint proc_get_vendor(void);
DR_API uint proc_get_family(void);
DR_API uint proc_get_type(void);
DR_API uint proc_get_model(void);
DR_API uint proc_get_stepping(void);
DR_API char *proc_get_brand_string(void);

typedef struct {
	uint flags_edx, flags_ecx, ext_flags_edx, ext_flags_ecx, sext_flags_ebx;
} features_t;

// The numbers of bits in features_t.
// clang-format off
typedef enum {
	// Leaf 1, edx.
	FEATURE_FPU = 0, FEATURE_VME = 1, FEATURE_DE = 2, FEATURE_PSE = 3, FEATURE_TSC = 4, FEATURE_MSR = 5,
	FEATURE_PAE = 6, FEATURE_MCE = 7, FEATURE_CX8 = 8, FEATURE_APIC = 9, FEATURE_SEP = 11,
	FEATURE_MTRR = 12, FEATURE_PGE = 13, FEATURE_MCA = 14, FEATURE_CMOV = 15, FEATURE_PAT = 16,
	FEATURE_PSE_36 = 17, FEATURE_PSN = 18, FEATURE_CLFSH = 19, FEATURE_DS = 21, FEATURE_ACPI = 22,
	FEATURE_MMX = 23, FEATURE_FXSR = 24, FEATURE_SSE = 25, FEATURE_SSE2 = 26, FEATURE_SS = 27,
	FEATURE_HTT = 28, FEATURE_TM = 29, FEATURE_IA64 = 30, FEATURE_PBE = 31,
	// Leaf 1, ecx.
	FEATURE_SSE3 = 32, FEATURE_PCLMULQDQ = 33, FEATURE_DTES64 = 34, FEATURE_MONITOR = 35,
	FEATURE_DS_CPL = 36, FEATURE_VMX = 37, FEATURE_SMX = 38, FEATURE_EST = 39, FEATURE_TM2 = 40,
	FEATURE_SSSE3 = 41, FEATURE_CID = 42, FEATURE_FMA = 44, FEATURE_CX16 = 45, FEATURE_xTPR = 46,
	FEATURE_PDCM = 47, FEATURE_PCID = 49, FEATURE_DCA = 50, FEATURE_SSE41 = 51, FEATURE_SSE42 = 52,
	FEATURE_x2APIC = 53, FEATURE_MOVBE = 54, FEATURE_POPCNT = 55, FEATURE_AES = 57, FEATURE_XSAVE = 58,
	FEATURE_OSXSAVE = 59, FEATURE_AVX = 60, FEATURE_F16C = 61, FEATURE_RDRAND = 62,
	// Leaf 0x80000001, edx.
	FEATURE_SYSCALL = 75, FEATURE_XD_Bit = 84, FEATURE_MMX_EXT = 86, FEATURE_PDPE1GB = 90,
	FEATURE_RDTSCP = 91, FEATURE_EM64T = 93, FEATURE_3DNOW_EXT = 94, FEATURE_3DNOW = 95,
	// Leaf 0x80000001, ecx.
	FEATURE_LAHF = 96, FEATURE_SVM = 98, FEATURE_LZCNT = 101, FEATURE_SSE4A = 102, FEATURE_PRFCHW = 104,
	FEATURE_XOP = 107, FEATURE_SKINIT = 108, FEATURE_FMA4 = 112, FEATURE_TBM = 117,
	// Leaf 7, ebx.
	FEATURE_FSGSBASE = 128, FEATURE_BMI1 = 131, FEATURE_HLE = 132, FEATURE_AVX2 = 133,
	FEATURE_BMI2 = 136, FEATURE_ERMSB = 137, FEATURE_INVPCID = 138, FEATURE_RTM = 139,
	FEATURE_AVX512F = 144, FEATURE_AVX512BW = 158,
} feature_bit_t;
// clang-format on

DR_API bool proc_has_feature(feature_bit_t feature);
DR_API features_t *proc_get_all_feature_bits(void);
// Whether the kernel has enabled it, too.
DR_API bool proc_avx_enabled(void);
DR_API bool proc_avx512_enabled(void);
DR_API int proc_num_simd_saved(void);
DR_API int proc_num_simd_registers(void);
DR_API int proc_num_opmask_registers(void);
#ifdef DR_NUM_SIMD_SLOTS_COMPATIBILITY
#define NUM_SIMD_SLOTS proc_num_simd_saved()
#define NUM_XMM_SLOTS NUM_SIMD_SLOTS
#endif

DR_API size_t proc_get_cache_line_size(void);
DR_API bool proc_is_cache_aligned(void *addr);
DR_API ptr_uint_t proc_bump_to_end_of_cache_line(ptr_uint_t sz);
DR_API void *proc_get_containing_page(void *addr);

// The x87 and SSE state, in a buffer of this size and alignment.
#define DR_FPSTATE_BUF_SIZE 512
#define DR_FPSTATE_ALIGN 16
DR_API size_t proc_fpstate_save_size(void);
DR_API size_t proc_save_fpstate(byte *buf);
DR_API void proc_restore_fpstate(byte *buf);
