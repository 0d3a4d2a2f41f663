// How RUNTIME_SHOW writes one of the program's values.
#pragma once

#include <stdint.h>

enum show_style {
	SHOW_NOTHING,
	SHOW_SIGNED,
	SHOW_UNSIGNED,
	SHOW_HEX,
	SHOW_LOW_HALF, // sixteen hexadecimal digits
	SHOW_CHARACTER,
	SHOW_FLOAT, // the bits of a double, with the digits that tell floats apart
	SHOW_DOUBLE,
	SHOW_STRING, // at this address, in quotes; the address if it cannot be read
	SHOW_NAME,   // the number if it has none
};

// Lies in the constants. Behind it is the text that comes before the value, with its NUL; and then for
// SHOW_NAME, unaligned, each 64-bit value and its name.
struct shown {
	uint32_t style;
	uint32_t count;    // of names; or the most characters that a string has
	uint32_t reserved; // room that a long string should leave for what follows
};
