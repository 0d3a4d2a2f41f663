// Calls add(int) once, add(const char *) twice and twice<long> four times.
#include "opaque.h"

namespace shop
{
struct Cart {
	long total = 0;
	OPAQUE void add(int price);
	OPAQUE void add(const char *name);
};

void Cart::add(int price)
{
	total += price;
}

void Cart::add(const char *name)
{
	total -= *name;
}

template <typename T> OPAQUE T twice(T n)
{
	return n + n + 1;
}
} // namespace shop

int main()
{
	shop::Cart cart;
	cart.add(1);
	cart.add("a");
	cart.add("b");
	return shop::twice(shop::twice(shop::twice(shop::twice(cart.total)))) == 0;
}
