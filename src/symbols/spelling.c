#include "symbols/spelling.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "base/memory.h"

// What demanglers write that a mangled name does not spell out.
static const char DEMANGLER_WORDS[] =
	"std allocator basic_string basic_istream basic_ostream basic_iostream char_traits operator new "
	"delete "
	"co_await unsigned char8_t char16_t char32_t wchar_t short long double float void bool __int128 "
	"__float128 "
	"_Float16x _Float32x _Float64x _Float128x bfloat16_t decimal32 decimal64 decimal128 half _Complex "
	"_Imaginary "
	"__vector const_cast static_cast dynamic_cast reinterpret_cast volatile restrict noexcept throw "
	"decltype "
	"nullptr auto sizeof alignof typeid true false this parm anonymous namespace lambda unnamed type "
	"default arg "
	"literal abi clone non virtual covariant return thunk to TLS init wrapper function for "
	"transaction_safe "
	"hidden alias global constructors destructors keyed template typename initializer module "
	"closure shim vtable as dyn fn mut unsafe extern str usize isize u8 u16 u32 u64 u128 i8 i16 i32 i64 "
	"i128 f32 f64";

bool name_is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

static void drop_abi_tags(char *name)
{
	for (char *tag = name, *end; (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end + 1) + 1);
}

char *name_demangled(const char *name, enum demangling style)
{
	static const int options[] = {
		[DEMANGLE_SHORT] = DMGL_ANSI,
		[DEMANGLE_SIGNATURE] = DMGL_ANSI | DMGL_PARAMS | DMGL_RET_DROP,
		[DEMANGLE_FULL] = DMGL_ANSI | DMGL_PARAMS,
		[DEMANGLE_VERBOSE] = DMGL_ANSI | DMGL_PARAMS | DMGL_VERBOSE,
	};
	if (!name_is_mangled(name))
		return NULL;
	// Rust's older names are valid C++ names too, so it goes first.
	char *demangled = rust_demangle(name, options[style]);
	if (!demangled)
		demangled = cplus_demangle_v3(name, options[style]);
	if (demangled && style <= DEMANGLE_SIGNATURE)
		drop_abi_tags(demangled);
	return demangled;
}

static bool is_clone_word(const char *word, size_t length)
{
	static const char *const words[] = { "constprop", "isra",       "part",   "clone",
					     "lto_priv",  "localalias", "llvm",   "specialized",
					     "__uniq",    "argelim",    "argprom" };
	for (size_t i = 0; i < COUNT(words); i++) {
		if (strlen(words[i]) == length && memcmp(words[i], word, length) == 0)
			return true;
	}
	return length && strspn(word, "0123456789") >= length;
}

size_t name_base_length(const char *name)
{
	size_t length = strcspn(name, "@");
	for (const char *dot; (dot = memrchr(name, '.', length)) && dot != name;) {
		if (!is_clone_word(dot + 1, (size_t)(name + length - dot) - 1))
			break;
		length = (size_t)(dot - name);
	}
	return length;
}

bool name_is_cold_part(const char *name)
{
	for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
		if ((strncmp(dot, ".cold", 5) == 0 && (!dot[5] || dot[5] == '.')) ||
		    strncmp(dot, ".__part.", 8) == 0)
			return true;
	}
	return false;
}

char *glob_mangled_clue(const char *glob)
{
	const char *best = "", *end = glob + strcspn(glob, "[\\");
	size_t best_length = 0;
	for (const char *word = glob; word < end;) {
		size_t length = 0;
		while (isalnum((unsigned char)word[length]) || word[length] == '_')
			length++;
		if (length > best_length && !isdigit((unsigned char)word[0]) &&
		    !memmem(DEMANGLER_WORDS, sizeof(DEMANGLER_WORDS), word, length)) {
			best = word;
			best_length = length;
		}
		word += length + 1;
	}
	return text_format("%.*s", (int)best_length, best);
}
