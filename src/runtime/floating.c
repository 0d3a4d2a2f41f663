#include "runtime/floating.h"

#include "runtime/calls.h"
#include "runtime/untrusted.h"

enum {
	FLOAT_FRACTION_BITS = 23,
	FLOAT_LEAST_EXPONENT = -149,
	X87_LEAST_EXPONENT = -16445,
	DISTINCT_DIGITS = 17,
	LIMB = 1000000000,
	LIMB_DIGITS = 9,
	MOST_LIMBS = 88, // 2^55 * 5^1076
};

// 0.DIGITS * 10^point, with no zero at either end of the digits.
struct decimal {
	int count, point;
	uint8_t digits[MOST_LIMBS * LIMB_DIGITS];
};

static void trim(struct decimal *decimal)
{
	while (decimal->count > 0 && !decimal->digits[decimal->count - 1])
		decimal->count--;
	if (!decimal->count)
		decimal->point = 1;
}

// Dividing by 2^n is multiplying by 5^n and moving the point.
static void expand(struct decimal *decimal, struct binary binary)
{
	uint32_t limbs[MOST_LIMBS];
	int used = 0;
	for (uint64_t rest = binary.mantissa; rest; rest /= LIMB)
		limbs[used++] = (uint32_t)(rest % LIMB);
	for (int left = binary.exponent < 0 ? -binary.exponent : binary.exponent; left && used;) {
		uint64_t factor = 1, carry = 0;
		for (; left && factor < LIMB / 5; left--)
			factor *= binary.exponent < 0 ? 5 : 2;
		for (int i = 0; i < used; i++) {
			carry += limbs[i] * factor;
			limbs[i] = (uint32_t)(carry % LIMB);
			carry /= LIMB;
		}
		if (carry)
			limbs[used++] = (uint32_t)carry;
	}
	decimal->count = 0;
	while (used--)
		for (uint32_t unit = LIMB / 10; unit; unit /= 10)
			if (decimal->count || limbs[used] / unit)
				decimal->digits[decimal->count++] = (uint8_t)(limbs[used] / unit % 10);
	decimal->point = decimal->count + (binary.exponent < 0 ? binary.exponent : 0);
	trim(decimal);
}

static int digit_at(const struct decimal *decimal, int index)
{
	return index >= 0 && index < decimal->count ? decimal->digits[index] : 0;
}

// To so many digits, and to even on a tie.
static void round_into(struct decimal *out, const struct decimal *exact, int kept)
{
	int next = digit_at(exact, kept);
	bool is_up = next > 5 || (next == 5 && (exact->count > kept + 1 || digit_at(exact, kept - 1) % 2));
	out->point = exact->point;
	out->count = kept < 0 ? 0 : kept < exact->count ? kept : exact->count;
	for (int i = 0; i < out->count; i++)
		out->digits[i] = exact->digits[i];
	while (is_up && out->count && out->digits[out->count - 1] == 9)
		out->count--;
	if (is_up && out->count) {
		out->digits[out->count - 1]++;
	} else if (is_up) {
		out->digits[out->count++] = 1;
		out->point++;
	}
	trim(out);
}

// Neither is zero.
static bool is_below(const struct decimal *a, const struct decimal *b)
{
	if (a->point != b->point)
		return a->point < b->point;
	for (int i = 0; i < b->count; i++)
		if (digit_at(a, i) != b->digits[i])
			return digit_at(a, i) < b->digits[i];
	return false;
}

static void shorten_into(struct decimal *out, struct binary binary, bool is_float)
{
	struct decimal exact, low, high;
	expand(&exact, binary);
	// In quarters of a double's lowest bit. The neighbour below a power of two is half as far.
	int coarser = 0;
	if (is_float && binary.mantissa) {
		coarser = FLOAT_LEAST_EXPONENT - binary.exponent;
		if (coarser < FRACTION_BITS - FLOAT_FRACTION_BITS || coarser > FRACTION_BITS)
			coarser = FRACTION_BITS - FLOAT_FRACTION_BITS;
	}
	uint64_t middle = 4 * binary.mantissa, reach = binary.mantissa ? UINT64_C(2) << coarser : 0;
	expand(&low,
	       (struct binary){ middle - (reach >> (binary.mantissa == HIDDEN_BIT)), binary.exponent - 2 });
	expand(&high, (struct binary){ middle + reach, binary.exponent - 2 });
	for (int kept = 1; kept <= DISTINCT_DIGITS; kept++) {
		round_into(out, &exact, kept);
		if (!out->count || (is_below(&low, out) && is_below(out, &high)))
			break;
	}
}

struct figure {
	struct decimal decimal;
	bool has_exponent;
	int places; // after the point
};

// As %g: an exponent only for what is very small, or has more than `digits` before the point.
static void choose_notation(struct figure *figure, int digits, bool keeps_zeros)
{
	const struct decimal *decimal = &figure->decimal;
	figure->has_exponent = decimal->point < -3 || decimal->point > digits;
	figure->places =
		(keeps_zeros ? digits : decimal->count) - (figure->has_exponent ? 1 : decimal->point);
	if (figure->places < 0)
		figure->places = 0;
}

static void plan(struct figure *figure, const struct conversion *conversion, uint64_t bits, bool is_float)
{
	if (conversion->letter == 'g' && conversion->precision < 0) {
		shorten_into(&figure->decimal, magnitude_of(bits), is_float);
		choose_notation(figure, DISTINCT_DIGITS, false);
		return;
	}
	struct decimal exact;
	expand(&exact, magnitude_of(bits));
	int precision = conversion->precision < 0 ? 6 : conversion->precision;
	if (conversion->letter == 'g') {
		round_into(&figure->decimal, &exact, precision ?: 1);
		choose_notation(figure, precision ?: 1, conversion->alternate);
		return;
	}
	figure->has_exponent = conversion->letter == 'e';
	figure->places = precision;
	round_into(&figure->decimal, &exact, precision + (figure->has_exponent ? 1 : exact.point));
}

// Returns the length; with no sink, that is all.
static int put_figure(struct sink *sink, const struct figure *figure, bool keeps_point)
{
	const struct decimal *decimal = &figure->decimal;
	int point = figure->has_exponent ? 1 : decimal->point, first = point > 0 ? 0 : point - 1;
	int exponent = decimal->point - 1, size = exponent < 0 ? -exponent : exponent;
	keeps_point |= figure->places > 0;
	for (int i = first; sink && i < point + figure->places; i++) {
		sink_byte(sink, (char)('0' + digit_at(decimal, i)));
		if (i == point - 1 && keeps_point)
			sink_byte(sink, '.');
	}
	if (sink && figure->has_exponent) {
		sink_text(sink, exponent < 0 ? "e-" : "e+");
		sink_number(sink, (uint64_t)size, 10, 2, '0');
	}
	return point - first + keeps_point + figure->places + (figure->has_exponent ? 4 + (size > 99) : 0);
}

static void put_floating(struct sink *sink, const struct conversion *conversion, uint64_t bits, bool is_float)
{
	struct figure figure;
	uint64_t magnitude = bits & INT64_MAX;
	bool is_finite = magnitude < INFINITE_BITS;
	const char *sign = bits >> 63 ? "-" : conversion->plus ? "+" : conversion->space ? " " : "";
	if (is_finite)
		plan(&figure, conversion, bits, is_float);
	int64_t padding = conversion->width - (*sign != '\0') -
			  (is_finite ? put_figure(NULL, &figure, conversion->alternate) : 3);
	bool has_zeros = conversion->zeros && !conversion->left && is_finite;
	sink_repeat(sink, ' ', conversion->left || has_zeros ? 0 : padding);
	sink_text(sink, sign);
	sink_repeat(sink, '0', has_zeros ? padding : 0);
	if (is_finite)
		put_figure(sink, &figure, conversion->alternate);
	else
		sink_text(sink, magnitude == INFINITE_BITS ? "inf" : "nan");
	sink_repeat(sink, ' ', conversion->left ? padding : 0);
}

void sink_floating(struct sink *sink, const struct conversion *conversion, uint64_t bits)
{
	put_floating(sink, conversion, bits, false);
}

void sink_shortest(struct sink *sink, uint64_t bits, bool is_float)
{
	put_floating(sink, &(struct conversion){ .letter = 'g', .precision = FORMAT_ABSENT }, bits, is_float);
}

uint64_t nearest_double(struct binary binary)
{
	if (!binary.mantissa)
		return 0;
	int spare = __builtin_clzll(binary.mantissa);
	uint64_t mantissa = binary.mantissa << spare;
	int dropped = 63 - FRACTION_BITS, above_least = binary.exponent - spare + dropped - LEAST_EXPONENT;
	if (above_least >= EXPONENT_ALL_ONES - 1)
		return INFINITE_BITS;
	if (above_least < 0) {
		dropped -= above_least;
		above_least = 0;
	}
	if (dropped > 64)
		return 0;
	uint64_t kept = mantissa >> (dropped - 1) >> 1, rest = mantissa << (64 - dropped);
	kept += rest > UINT64_C(1) << 63 || (rest == UINT64_C(1) << 63 && kept % 2);
	// The hidden bit, and any carry out of it, add to the exponent.
	return ((uint64_t)above_least << FRACTION_BITS) + kept;
}

static int64_t not_finite(uint64_t sign, bool is_nan)
{
	return (int64_t)(sign | INFINITE_BITS | (is_nan ? HIDDEN_BIT / 2 : 0));
}

int64_t runtime_float_to_double(UNUSED struct script_context *context, uint64_t bits)
{
	uint64_t sign = bits >> 31 << 63, hidden = UINT64_C(1) << FLOAT_FRACTION_BITS,
		 fraction = bits & (hidden - 1);
	int biased = (int)(bits >> FLOAT_FRACTION_BITS & 0xff);
	if (biased == 0xff)
		return not_finite(sign, fraction);
	return (int64_t)(sign | nearest_double((struct binary){ biased ? fraction | hidden : fraction,
								(biased ?: 1) - 1 + FLOAT_LEAST_EXPONENT }));
}

int64_t runtime_x87_to_double(UNUSED struct script_context *context, uint64_t mantissa, uint64_t top)
{
	uint64_t sign = top >> 15 << 63;
	int biased = (int)(top & 0x7fff);
	if (biased == 0x7fff)
		return not_finite(sign, mantissa << 1);
	return (int64_t)(sign |
			 nearest_double((struct binary){ mantissa, (biased ?: 1) - 1 + X87_LEAST_EXPONENT }));
}

// Returns what follows the digits and their point, or NULL if there is no digit.
static const char *read_digits(struct decimal *decimal, const char *text)
{
	bool has_point = false, has_digit = false;
	decimal->count = decimal->point = 0;
	for (; (*text >= '0' && *text <= '9') || (*text == '.' && !has_point); text++) {
		has_point |= *text == '.';
		has_digit |= *text != '.';
		if (*text == '.')
			continue;
		bool is_leading_zero = *text == '0' && !decimal->count;
		decimal->point += !has_point - is_leading_zero;
		if (decimal->count == sizeof(decimal->digits)) // no tie has so many
			decimal->digits[decimal->count - 1] |= *text != '0';
		else if (!is_leading_zero)
			decimal->digits[decimal->count++] = (uint8_t)(*text - '0');
	}
	return has_digit ? text : NULL;
}

static const char *read_exponent(struct decimal *decimal, const char *text)
{
	enum { BEYOND_ANY_DOUBLE = 1000000 };
	const char *digits = text + (*text == '-' || *text == '+'), *at = digits;
	int size = 0;
	for (; *at >= '0' && *at <= '9'; at++)
		size = size < BEYOND_ANY_DOUBLE ? 10 * size + (*at - '0') : size;
	decimal->point += *text == '-' ? -size : size;
	return at > digits ? at : NULL;
}

// Bisects for the first double whose upper boundary is not below the number.
static uint64_t nearest_to_decimal(const struct decimal *decimal)
{
	uint64_t low = 0, high = decimal->count ? INFINITE_BITS : 0;
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		struct binary binary = magnitude_of(middle);
		struct decimal boundary;
		expand(&boundary, (struct binary){ 2 * binary.mantissa + 1, binary.exponent - 1 });
		if (middle % 2 ? is_below(decimal, &boundary) : !is_below(&boundary, decimal))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

int64_t runtime_string_to_double(struct script_context *context, const char *text)
{
	struct decimal decimal;
	uint64_t sign = (uint64_t)(*text == '-') << 63;
	text += *text == '-' || *text == '+';
	bool is_nan = !runtime_string_compare(context, text, "nan");
	if (is_nan || !runtime_string_compare(context, text, "inf"))
		return not_finite(sign, is_nan);
	text = read_digits(&decimal, text);
	if (text && (*text == 'e' || *text == 'E'))
		text = read_exponent(&decimal, text + 1);
	if (!text || *text)
		return runtime_raise(context, "string_to_fp() needs a decimal number, such as -1.5e3");
	trim(&decimal);
	return (int64_t)(sign | nearest_to_decimal(&decimal));
}
