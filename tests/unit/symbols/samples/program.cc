#include <string>

namespace shop
{
struct Cart {
	int add(int n);
	int add(const char *name);
	std::string label();
	int operator[](int n);
};

int Cart::add(int n)
{
	return n + 1;
}

int Cart::add(const char *name)
{
	return *name;
}

std::string Cart::label()
{
	return "cart";
}

int Cart::operator[](int n)
{
	return n + 2;
}

template <typename T> T twice(T n)
{
	return n + n;
}

template long twice<long>(long);
} // namespace shop

void (*volatile hook)();

extern "C" int catches()
{
	try {
		hook();
	} catch (...) {
		return 1;
	}
	return 0;
}

extern "C" void in_data()
{
}

void (*pointer)() = in_data;

int main()
{
}
