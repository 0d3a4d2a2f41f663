// Options for clients in C++11. Each is a global droption_t<T>, and parse_argv() or dr_parse_options() sets
// them.
//
// T is bool (-name, -no_name), an integer type, double, std::string, bytesize_t (with K, M or G) or
// twostring_t.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iomanip>
#include <limits>
#include <sstream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define DROPTION_DEFAULT_VALUE_SEP " "

namespace dynamorio
{
namespace droption
{

typedef enum {
	DROPTION_SCOPE_CLIENT = 1,
	DROPTION_SCOPE_FRONTEND = 2,
	DROPTION_SCOPE_ALL = 3
} droption_scope_t;

typedef enum {
	DROPTION_FLAG_ACCUMULATE = 1, // a string that is given again grows
	DROPTION_FLAG_SWEEP = 2,      // a string that collects the options of other scopes, to pass them on
	DROPTION_FLAG_INTERNAL = 4,   // left out of the usage
} droption_flags_t;

struct bytesize_t {
	bytesize_t(uint64_t size = 0) : size_(size)
	{
	}
	operator uint64_t() const
	{
		return size_;
	}
	uint64_t size_;
};

typedef std::pair<std::string, std::string> twostring_t;

// How each type is read and shown. `words` has as many as the type takes.
namespace values
{

template <typename T>
typename std::enable_if<std::is_integral<T>::value, bool>::type read(const char *const *words, T &value)
{
	char *end;
	errno = 0;
	if (std::is_signed<T>::value) {
		long long number = strtoll(words[0], &end, 0);
		value = static_cast<T>(number);
		return !errno && end != words[0] && !*end && static_cast<long long>(value) == number;
	}
	unsigned long long number = strtoull(words[0], &end, 0);
	value = static_cast<T>(number);
	return !errno && end != words[0] && !*end && !strchr(words[0], '-') &&
	       static_cast<unsigned long long>(value) == number;
}

inline bool read(const char *const *words, double &value)
{
	char *end;
	value = strtod(words[0], &end);
	return end != words[0] && !*end;
}

inline bool read(const char *const *words, bytesize_t &value)
{
	char *end;
	errno = 0;
	uint64_t number = strtoull(words[0], &end, 10);
	const char *units = "kKmMgG", *unit = *end ? strchr(units, *end) : nullptr;
	int shift = unit ? static_cast<int>(unit - units) / 2 * 10 + 10 : 0;
	value = number << shift;
	return !errno && end != words[0] && !end[unit != nullptr] && !strchr(words[0], '-') &&
	       value >> shift == number;
}

inline bool read(const char *const *words, std::string &value)
{
	value = words[0];
	return true;
}

inline bool read(const char *const *words, twostring_t &value)
{
	value = twostring_t(words[0], words[1]);
	return true;
}

template <typename T> void prepend(const T &, const std::string &, T &)
{
}

inline void prepend(const std::string &earlier, const std::string &separator, std::string &value)
{
	value = earlier + separator + value;
}

inline void prepend(const twostring_t &earlier, const std::string &separator, twostring_t &value)
{
	prepend(earlier.first, separator, value.first);
	prepend(earlier.second, separator, value.second);
}

template <typename T> std::string show(const T &value)
{
	std::ostringstream text;
	text << std::boolalpha << value;
	return text.str().empty() ? "\"\"" : text.str();
}

inline std::string show(const bytesize_t &value)
{
	for (int i = 3; i > 0; i--)
		if (value && !(value % (1ULL << 10 * i)))
			return show(value >> 10 * i) + "KMG"[i - 1];
	return show(value.size_);
}

inline std::string show(const twostring_t &value)
{
	return show(value.first) + " " + show(value.second);
}

} // namespace values

class droption_parser_t
{
      public:
	droption_parser_t(const droption_parser_t &) = delete;
	droption_parser_t &operator=(const droption_parser_t &) = delete;
	virtual ~droption_parser_t() = default;

	// From argv[1] up to "--" or a word that is no option. `last_index` gets the place after them, or the
	// fault's.
	static bool parse_argv(unsigned scope, int argc, const char *argv[], std::string *error_msg,
			       int *last_index)
	{
		std::string error;
		int i = 1;
		for (; i < argc && argv[i][0] == '-' && strcmp(argv[i], "--") != 0 && error.empty();
		     i += error.empty())
			error = parse_one(scope, argc, argv, i);
		if (last_index)
			*last_index = i + (error.empty() && i < argc && !strcmp(argv[i], "--"));
		if (error_msg && !error.empty())
			*error_msg = error;
		return error.empty();
	}

	static std::string usage_short(unsigned scope)
	{
		std::ostringstream text;
		for (const droption_parser_t *option : all())
			if (option->is_shown(scope))
				text << " -" << std::left << std::setw(20) << option->get_name() << "["
				     << std::right << std::setw(6) << option->default_as_string() << "]  "
				     << option->desc_short_ << "\n";
		return text.str();
	}

	static std::string usage_long(unsigned scope, const std::string &pre_name = "----------\n",
				      const std::string &post_name = "\n", const std::string &pre_value = "",
				      const std::string &post_value = "\n", const std::string &pre_desc = "",
				      const std::string &post_desc = "\n")
	{
		std::ostringstream text;
		for (const droption_parser_t *option : all())
			if (option->is_shown(scope))
				text << pre_name << "-" << option->get_name() << post_name << pre_value
				     << "default value: " << option->default_as_string() << post_value
				     << pre_desc << option->desc_long_ << post_desc << "\n";
		return text.str();
	}

	static void clear_values()
	{
		for (droption_parser_t *option : all())
			option->clear_value();
	}

	bool specified() const
	{
		return is_specified_;
	}
	std::string get_name() const
	{
		return names_[0];
	}
	virtual void clear_value() = 0;

      protected:
	// One name, or several in braces.
	struct names_t : std::vector<std::string> {
		names_t(const char *name) : std::vector<std::string>(1, name)
		{
		}
		names_t(const std::string &name) : std::vector<std::string>(1, name)
		{
		}
		names_t(const std::vector<std::string> &names) : std::vector<std::string>(names)
		{
		}
		names_t(std::initializer_list<std::string> names) : std::vector<std::string>(names)
		{
		}
	};

	droption_parser_t(unsigned scope, names_t names, unsigned flags, int word_count,
			  std::string desc_short, std::string desc_long)
	    : flags_(flags), scope_(scope), word_count_(word_count), names_(std::move(names)),
	      desc_short_(std::move(desc_short)), desc_long_(std::move(desc_long))
	{
		all().push_back(this);
	}

	virtual bool take(const char *const *words) = 0;
	virtual std::string default_as_string() const = 0;

	unsigned flags_;
	bool is_specified_ = false;

      private:
	static std::vector<droption_parser_t *> &all()
	{
		static std::vector<droption_parser_t *> options;
		return options;
	}

	bool is_shown(unsigned scope) const
	{
		return (scope_ & scope) && !(flags_ & DROPTION_FLAG_INTERNAL);
	}

	// For a bool, what the word says it is; for another type, anything. NULL if the word is not this
	// option.
	const char *match(const std::string &word) const
	{
		std::string bare = word.substr(word.compare(0, 2, "--") ? 1 : 2);
		for (const std::string &name : names_) {
			if (bare == name)
				return "1";
			if (!word_count_ && (bare == "no" + name || bare == "no_" + name))
				return "0";
		}
		return nullptr;
	}

	static bool sweep(const char *const *words, int count)
	{
		for (droption_parser_t *option : all()) {
			if (!(option->flags_ & DROPTION_FLAG_SWEEP))
				continue;
			for (int i = 0; i < count; i++)
				option->take(words + i);
			return true;
		}
		return false;
	}

	// Leaves `i` at the option's last word, and returns what is wrong.
	static std::string parse_one(unsigned scope, int argc, const char *argv[], int &i)
	{
		droption_parser_t *found = nullptr;
		for (droption_parser_t *option : all())
			if (option->match(argv[i]) && (!found || (option->scope_ & scope)))
				found = option;
		if (found && i + found->word_count_ >= argc) {
			i = argc;
			return "Option " + found->get_name() + " missing value";
		}
		bool is_ours = found && (found->scope_ & scope);
		bool is_swept = found && (!is_ours || found->scope_ == DROPTION_SCOPE_ALL) &&
				sweep(argv + i, 1 + found->word_count_);
		if (!is_ours && !is_swept)
			return std::string("Unknown option: ") + argv[i];
		const char *truth = found->match(argv[i]), *const *words =
								   found->word_count_ ? argv + i + 1 : &truth;
		i += found->word_count_;
		return !is_ours || found->take(words) ? ""
						      : "Option " + found->get_name() + " value out of range";
	}

	unsigned scope_;
	int word_count_;
	names_t names_;
	std::string desc_short_, desc_long_;
};

template <typename T> class droption_t : public droption_parser_t
{
      public:
	droption_t(unsigned scope, names_t names, unsigned flags, std::string separator, T default_value,
		   std::string desc_short, std::string desc_long)
	    : droption_parser_t(scope, std::move(names), flags,
				std::is_same<T, bool>::value          ? 0
				: std::is_same<T, twostring_t>::value ? 2
								      : 1,
				std::move(desc_short), std::move(desc_long)),
	      value_(default_value), default_(std::move(default_value)), separator_(std::move(separator))
	{
	}

	droption_t(unsigned scope, names_t names, unsigned flags, T default_value, std::string desc_short,
		   std::string desc_long)
	    : droption_t(scope, std::move(names), flags, std::string(DROPTION_DEFAULT_VALUE_SEP),
			 std::move(default_value), std::move(desc_short), std::move(desc_long))
	{
	}

	droption_t(unsigned scope, names_t names, T default_value, std::string desc_short,
		   std::string desc_long)
	    : droption_t(scope, std::move(names), 0U, std::move(default_value), std::move(desc_short),
			 std::move(desc_long))
	{
	}

	droption_t(unsigned scope, names_t names, T default_value, T least, T most, std::string desc_short,
		   std::string desc_long)
	    : droption_t(scope, std::move(names), std::move(default_value), std::move(desc_short),
			 std::move(desc_long))
	{
		range_ = { std::move(least), std::move(most) };
	}

	T get_value() const
	{
		return value_;
	}
	void set_value(T value)
	{
		value_ = std::move(value);
	}
	std::string get_value_separator() const
	{
		return separator_;
	}

	void clear_value() override
	{
		value_ = default_;
		is_specified_ = false;
	}

      private:
	bool take(const char *const *words) override
	{
		T value = T();
		if (!values::read(words, value) ||
		    (!range_.empty() && (value < range_[0] || range_[1] < value)))
			return false;
		if (is_specified_ && (flags_ & DROPTION_FLAG_ACCUMULATE))
			values::prepend(value_, separator_, value);
		value_ = std::move(value);
		is_specified_ = true;
		return true;
	}

	std::string default_as_string() const override
	{
		return values::show(default_);
	}

	T value_, default_;
	std::string separator_;
	std::vector<T> range_; // the least and the most, or nothing
};

#ifdef DYNAMORIO_API // dr_api.h came first
inline bool dr_parse_options(client_id_t client_id, std::string *error_msg, int *last_index)
{
	int argc;
	const char **argv;
	return dr_get_option_array(client_id, &argc, &argv) &&
	       droption_parser_t::parse_argv(DROPTION_SCOPE_CLIENT, argc, argv, error_msg, last_index);
}
#endif

} // namespace droption
} // namespace dynamorio
