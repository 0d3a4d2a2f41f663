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

Owner::~Owner()
{
	sink = held;
}

__attribute__((noinline)) long Derived::method(Owner owner, const long &referred)
{
	return own + inherited + owner.held + referred;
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
