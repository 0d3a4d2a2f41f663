// The modules that a compilation has looked into.
#include "script/target/scope.h"

const struct image *image_of(struct compiler *compiler, struct module *module)
{
	vector_each(image, &compiler->images)
		if ((*image)->module == module)
			return *image;
	struct image *image = pool_new(compiler, struct image, module, debug_open(module));
	pool_push(compiler, &compiler->images, image);
	return image;
}

bool find_images(struct compiler *compiler, const char *module, const char *library, bool is_needed,
		 struct error *err)
{
	const struct script_options *options = compiler->options;
	compiler->found.count = 0;
	if (options->find_modules &&
	    !options->find_modules(options->finder_user, module, library, is_needed, &compiler->found, err))
		return false;
	if (compiler->found.count)
		return true;
	if (!module && !library)
		return fail(err,
			    "there is no program to look in; give a command after --, or -p PID, or name "
			    "the file, as in process(\"/bin/ls\")");
	return fail(err, "cannot find %s before the program runs; give its path", library ?: module);
}

void close_images(struct compiler *compiler)
{
	vector_each(image, &compiler->images)
		debug_close((*image)->debug);
	vector_free(&compiler->found);
	vector_free(&compiler->matches);
	vector_free(&compiler->sites);
}
