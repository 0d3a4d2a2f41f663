#include <cpuid.h>

#include "client/api/services.h"
#include "dr_proc.h"

enum { CACHE_LINE_BYTES = 64, XCR0_AVX = 0x06, XCR0_AVX512 = 0xe6 };

struct processor {
	bool is_known;
	uint vendor, signature, enabled_state;
	features_t features;
	uint brand[13];
};

// `cpuid` takes microseconds in a virtual machine, so it waits until it is needed. Threads that race write
// the same.
static struct processor *processor(void)
{
	static struct processor it;
	if (__atomic_load_n(&it.is_known, __ATOMIC_ACQUIRE))
		return &it;
	uint a = 0, b = 0, c = 0, d = 0;
	features_t *features = &it.features;
	__get_cpuid(0, &a, &b, &c, &d);
	it.vendor = b == signature_INTEL_ebx ? VENDOR_INTEL
		    : b == signature_AMD_ebx ? VENDOR_AMD
					     : VENDOR_UNKNOWN;
	__get_cpuid(1, &it.signature, &b, &features->flags_ecx, &features->flags_edx);
	__get_cpuid(0x80000001, &a, &b, &features->ext_flags_ecx, &features->ext_flags_edx);
	__get_cpuid_count(7, 0, &a, &features->sext_flags_ebx, &c, &d);
	for (uint i = 0, *part = it.brand; i < 3; i++, part += 4)
		__get_cpuid(0x80000002 + i, &part[0], &part[1], &part[2], &part[3]);
	if (features->flags_ecx & bit_OSXSAVE)
		__asm__ volatile("xgetbv" : "=a"(it.enabled_state), "=d"(d) : "c"(0));
	__atomic_store_n(&it.is_known, true, __ATOMIC_RELEASE);
	return &it;
}

static uint signature_field(int shift, int bits)
{
	return processor()->signature >> shift & ((1U << bits) - 1);
}

uint proc_get_vendor(void)
{
	return processor()->vendor;
}

uint proc_get_family(void)
{
	uint family = signature_field(8, 4);
	return family == 15 ? family + signature_field(20, 8) : family;
}

uint proc_get_model(void)
{
	return signature_field(4, 4) | (proc_get_family() >= 6 ? signature_field(16, 4) << 4 : 0);
}

uint proc_get_type(void)
{
	return signature_field(12, 2);
}

uint proc_get_stepping(void)
{
	return signature_field(0, 4);
}

char *proc_get_brand_string(void)
{
	return (char *)processor()->brand;
}

features_t *proc_get_all_feature_bits(void)
{
	return &processor()->features;
}

bool proc_has_feature(feature_bit_t feature)
{
	require(feature < 8 * sizeof(features_t), "there is no such feature");
	return ((const byte *)proc_get_all_feature_bits())[feature / 8] >> feature % 8 & 1;
}

bool proc_avx_enabled(void)
{
	return (processor()->enabled_state & XCR0_AVX) == XCR0_AVX;
}

bool proc_avx512_enabled(void)
{
	return (processor()->enabled_state & XCR0_AVX512) == XCR0_AVX512;
}

int proc_num_simd_registers(void)
{
	return proc_avx512_enabled() ? MCXT_NUM_SIMD_SLOTS : MCXT_NUM_SIMD_SSE_AVX_SLOTS;
}

int proc_num_simd_saved(void)
{
	return proc_num_simd_registers();
}

int proc_num_opmask_registers(void)
{
	return proc_avx512_enabled() ? MCXT_NUM_OPMASK_SLOTS : 0;
}

size_t proc_get_cache_line_size(void)
{
	return CACHE_LINE_BYTES;
}

bool proc_is_cache_aligned(void *addr)
{
	return (uintptr_t)addr % CACHE_LINE_BYTES == 0;
}

ptr_uint_t proc_bump_to_end_of_cache_line(ptr_uint_t sz)
{
	return ROUND_UP(sz, CACHE_LINE_BYTES);
}

void *proc_get_containing_page(void *addr)
{
	return (char *)addr - (uintptr_t)addr % PAGE_BYTES;
}

size_t proc_fpstate_save_size(void)
{
	return DR_FPSTATE_BUF_SIZE;
}

size_t proc_save_fpstate(byte *buf)
{
	require(buf && (uintptr_t)buf % DR_FPSTATE_ALIGN == 0,
		"the buffer is not aligned to DR_FPSTATE_ALIGN");
	// The client then has an empty x87 stack.
	__asm__ volatile("fxsave64 (%0); fninit" : : "r"(buf) : "memory");
	return DR_FPSTATE_BUF_SIZE;
}

void proc_restore_fpstate(byte *buf)
{
	require(buf && (uintptr_t)buf % DR_FPSTATE_ALIGN == 0,
		"the buffer is not aligned to DR_FPSTATE_ALIGN");
	__asm__ volatile("fxrstor64 (%0)" : : "r"(buf) : "memory");
}
