namespace space
{
struct Base {
	long inherited = 11;
};

struct Owner {
	long held;
	~Owner();
};

struct Derived : Base {
	static int shared;
	long own = 12;
	long method(Owner owner, const long &referred);
	Owner make(long held);
};

int Derived::shared = 13;
static volatile long sink;

static void keep(void *address)
{
	__asm__ volatile("" : : "r"(address) : "memory");
}

Owner::~Owner()
{
	sink = held;
}

__attribute__((noinline)) long Derived::method(Owner owner, const long &referred)
{
	owner.held += referred;
	keep(&owner);
	return own + inherited;
}

__attribute__((noinline)) Owner Derived::make(long held)
{
	return Owner{ held };
}
} // namespace space

extern "C" long drive()
{
	space::Derived object;
	return object.method(object.make(14), 15);
}
