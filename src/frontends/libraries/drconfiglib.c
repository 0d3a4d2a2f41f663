#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "deploy/paths.h"
#include "deploy/registration.h"
#include "dr_config.h"
#include "frontends/hosted.h"

static __thread struct error err;

struct file {
	char *folder, *name;
	struct registration registration;
};

struct _dr_client_iterator_t {
	struct file file;
	size_t next;
};

#define scoped_config __attribute__((cleanup(file_free))) struct file

static void file_free(struct file *file)
{
	free(file->folder);
	free(file->name);
	registration_free(&file->registration);
}

static dr_config_status_t refuse(dr_config_status_t status)
{
	fail(&err, "%s", dr_config_status_code_to_string(status));
	return status;
}

static dr_config_status_t file_name(struct file *file, const char *program, pid_t pid, bool global,
				    dr_platform_t platform, bool creates)
{
	if (!program || !*basename(program) || pid < 0)
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	if (platform != DR_PLATFORM_DEFAULT && platform != DR_PLATFORM_64BIT) {
		fail(&err, "Stylet runs 64-bit programs only");
		return DR_CONFIG_INVALID_PARAMETER;
	}
	file->name = config_name(program, pid);
	file->folder =
		creates ? config_folder_to_write(global, pid != 0, &err) : config_folder_of(global, &err);
	return file->folder ? DR_SUCCESS : DR_CONFIG_DIR_NOT_FOUND;
}

static dr_config_status_t file_read(struct file *file, const char *program, pid_t pid, bool global,
				    dr_platform_t platform)
{
	return file_name(file, program, pid, global, platform, false)
		       ?: registration_read(&file->registration, file->folder, file->name, &err)
			  ? DR_SUCCESS
			  : DR_PROC_REG_INVALID;
}

static dr_config_status_t status_of_settings(void)
{
	return err.number == E2BIG    ? DR_CONFIG_STRING_TOO_LONG
	       : err.number == EEXIST ? DR_ID_CONFLICTING
				      : DR_CONFIG_OPTIONS_INVALID;
}

static dr_config_status_t file_write(struct file *file)
{
	if (registration_write(&file->registration, file->folder, file->name, &err))
		return DR_SUCCESS;
	return !err.number || err.number == E2BIG ? status_of_settings() : DR_CONFIG_FILE_WRITE_FAILED;
}

dr_config_status_t dr_register_process(const char *process_name, process_id_t pid, bool global,
				       const char *dr_root_dir, dr_operation_mode_t dr_mode, bool debug,
				       dr_platform_t dr_platform, const char *dr_options)
{
	if (!dr_root_dir || dr_mode == DR_MODE_MEMORY_FIREWALL || (unsigned)dr_mode > DR_MODE_DO_NOT_RUN)
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	scoped_config file = { 0 };
	dr_config_status_t status = file_name(&file, process_name, pid, global, dr_platform, true);
	if (status != DR_SUCCESS)
		return status;
	scoped_memory char *path = text_format("%s/%s", file.folder, file.name),
			   *root = path_absolute(dr_root_dir);
	if (!pid && access(path, F_OK) == 0)
		return refuse(DR_PROC_REG_EXISTS);
	if (strlen(root) >= MAXIMUM_PATH)
		return refuse(DR_CONFIG_STRING_TOO_LONG);
	registration_start(&file.registration, root, debug, dr_mode != DR_MODE_DO_NOT_RUN);
	const char *mode = dr_mode == DR_MODE_PROBE               ? "-probe_api -hotp_only"
			   : dr_mode == DR_MODE_CODE_MANIPULATION ? "-code_api"
								  : "";
	if (!settings_add_text(&file.registration.settings, mode, &err) ||
	    !settings_add_text(&file.registration.settings, dr_options ?: "", &err))
		return status_of_settings();
	return file_write(&file);
}

dr_config_status_t dr_unregister_process(const char *process_name, process_id_t pid, bool global,
					 dr_platform_t dr_platform)
{
	scoped_config file = { 0 };
	dr_config_status_t status = file_name(&file, process_name, pid, global, dr_platform, false);
	if (status != DR_SUCCESS || config_remove(file.folder, file.name, &err))
		return status;
	return err.number == ENOENT ? DR_PROC_REG_INVALID : DR_FAILURE;
}

dr_config_status_t dr_register_inject_paths(const char *process_name, process_id_t pid, bool global,
					    dr_platform_t dr_platform, const char *dr_lib_path,
					    const char *dr_alt_lib_path)
{
	scoped_config file = { 0 };
	dr_config_status_t status = file_read(&file, process_name, pid, global, dr_platform);
	if (status != DR_SUCCESS)
		return status;
	if (dr_lib_path)
		lines_set(&file.registration.lines, CONFIG_AUTOINJECT, dr_lib_path);
	if (dr_alt_lib_path)
		lines_set(&file.registration.lines, CONFIG_ALTINJECT, dr_alt_lib_path);
	return file_write(&file);
}

static void give_text(char *to, size_t size, const char *text)
{
	if (to)
		snprintf(to, size, "%s", text ?: "");
}

static bool is_word(const word_list *words, size_t index, const char *word)
{
	return index < words->count && strcmp(words->items[index], word) == 0;
}

bool dr_process_is_registered(const char *process_name, process_id_t pid, bool global,
			      dr_platform_t dr_platform, char *dr_root_dir, dr_operation_mode_t *dr_mode,
			      bool *debug, char *dr_options)
{
	scoped_config file = { 0 };
	if (file_read(&file, process_name, pid, global, dr_platform) != DR_SUCCESS)
		return false;
	const struct line *library = lines_find(&file.registration.lines, CONFIG_AUTOINJECT);
	bool is_debug;
	scoped_memory char *root = root_of_library(library ? library->value : "", &is_debug);
	give_text(dr_root_dir, MAXIMUM_PATH, root);
	if (debug)
		*debug = is_debug;
	// The words for the mode come first, and are no part of the options.
	const word_list *words = &file.registration.settings.words;
	size_t skipped = is_word(words, 0, "-probe_api") && is_word(words, 1, "-hotp_only")
				 ? 2
				 : is_word(words, 0, "-code_api");
	static const dr_operation_mode_t modes[] = { DR_MODE_NONE, DR_MODE_CODE_MANIPULATION, DR_MODE_PROBE };
	if (dr_mode)
		*dr_mode = registration_runs(&file.registration) ? modes[skipped] : DR_MODE_DO_NOT_RUN;
	scoped_memory char *options =
		words->count ? words_join(words->items + skipped, words->count - skipped, false, &err) : NULL;
	give_text(dr_options, DR_MAX_OPTIONS_LENGTH, options);
	return true;
}

static client_settings *clients_of(struct file *file, bool is_32_bit)
{
	return is_32_bit ? &file->registration.settings.clients_32_bit : &file->registration.settings.clients;
}

static struct client_setting *client_with_id(const client_settings *clients, client_id_t id)
{
	vector_each(client, clients)
		if (client->id == id)
			return client;
	return NULL;
}

static bool is_whole(const dr_config_client_t *client)
{
	return client && client->struct_size >= sizeof(*client);
}

dr_config_status_t dr_register_client_ex(const char *process_name, process_id_t pid, bool global,
					 dr_platform_t dr_platform, dr_config_client_t *client)
{
	if (!is_whole(client) || !client->path)
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	scoped_config file = { 0 };
	dr_config_status_t status = file_read(&file, process_name, pid, global, dr_platform);
	if (status != DR_SUCCESS)
		return status;
	client_settings *clients = clients_of(&file, client->is_alt_bitwidth);
	size_t count = clients->count;
	if (client->priority > count + (client->is_alt_bitwidth ? clients_of(&file, false)->count : 0))
		return refuse(DR_PRIORITY_INVALID);
	scoped_memory char *path = path_absolute(client->path);
	if (!settings_add_client(&file.registration.settings, client->id, path, client->options ?: "",
				 client->is_alt_bitwidth, &err))
		return status_of_settings();
	struct client_setting added = clients->items[count];
	for (; count > client->priority; count--)
		clients->items[count] = clients->items[count - 1];
	clients->items[count] = added;
	return file_write(&file);
}

dr_config_status_t dr_register_client(const char *process_name, process_id_t pid, bool global,
				      dr_platform_t dr_platform, client_id_t client_id, size_t client_pri,
				      const char *client_path, const char *client_options)
{
	dr_config_client_t client = { sizeof(client),         client_id, client_pri, (char *)client_path,
				      (char *)client_options, false };
	return dr_register_client_ex(process_name, pid, global, dr_platform, &client);
}

dr_config_status_t dr_unregister_client(const char *process_name, process_id_t pid, bool global,
					dr_platform_t dr_platform, client_id_t client_id)
{
	scoped_config file = { 0 };
	dr_config_status_t status = file_read(&file, process_name, pid, global, dr_platform);
	if (status != DR_SUCCESS)
		return status;
	bool was_there = false;
	for (int is_32_bit = 0; is_32_bit <= 1; is_32_bit++) {
		struct client_setting *client = client_with_id(clients_of(&file, is_32_bit), client_id);
		if (client)
			settings_remove_client(clients_of(&file, is_32_bit), client);
		was_there |= client != NULL;
	}
	return was_there ? file_write(&file) : refuse(DR_ID_INVALID);
}

static size_t client_count(struct file *file)
{
	return clients_of(file, false)->count + clients_of(file, true)->count;
}

size_t dr_num_registered_clients(const char *process_name, process_id_t pid, bool global,
				 dr_platform_t dr_platform)
{
	scoped_config file = { 0 };
	return file_read(&file, process_name, pid, global, dr_platform) == DR_SUCCESS ? client_count(&file)
										      : 0;
}

static void give_client(struct file *file, const struct client_setting *from, dr_config_client_t *to)
{
	to->id = from->id;
	to->priority = (size_t)(from - clients_of(file, from->is_32_bit)->items);
	to->is_alt_bitwidth = from->is_32_bit;
	give_text(to->path, MAXIMUM_PATH, from->path);
	give_text(to->options, DR_MAX_OPTIONS_LENGTH, from->options);
}

dr_config_status_t dr_get_client_info_ex(const char *process_name, process_id_t pid, bool global,
					 dr_platform_t dr_platform, dr_config_client_t *client)
{
	if (!is_whole(client))
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	scoped_config file = { 0 };
	dr_config_status_t status = file_read(&file, process_name, pid, global, dr_platform);
	if (status != DR_SUCCESS)
		return status;
	const struct client_setting *found =
		client_with_id(clients_of(&file, client->is_alt_bitwidth), client->id);
	if (!found)
		return refuse(DR_ID_INVALID);
	give_client(&file, found, client);
	return DR_SUCCESS;
}

dr_config_status_t dr_get_client_info(const char *process_name, process_id_t pid, bool global,
				      dr_platform_t dr_platform, client_id_t client_id, size_t *client_pri,
				      char *client_path, char *client_options)
{
	dr_config_client_t client = { sizeof(client), client_id, 0, client_path, client_options, false };
	dr_config_status_t status = dr_get_client_info_ex(process_name, pid, global, dr_platform, &client);
	if (status == DR_SUCCESS && client_pri)
		*client_pri = client.priority;
	return status;
}

dr_client_iterator_t *dr_client_iterator_start(const char *process_name, process_id_t pid, bool global,
					       dr_platform_t dr_platform)
{
	dr_client_iterator_t *iter = allocate(1, sizeof(*iter));
	file_read(&iter->file, process_name, pid, global, dr_platform);
	return iter;
}

bool dr_client_iterator_hasnext(dr_client_iterator_t *iter)
{
	return iter->next < client_count(&iter->file);
}

dr_config_status_t dr_client_iterator_next_ex(dr_client_iterator_t *iter, dr_config_client_t *client)
{
	if (!iter || !is_whole(client))
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	if (!dr_client_iterator_hasnext(iter))
		return refuse(DR_CONFIG_CLIENT_NOT_FOUND);
	size_t index = iter->next++, count = clients_of(&iter->file, false)->count;
	give_client(&iter->file,
		    &clients_of(&iter->file, index >= count)->items[index >= count ? index - count : index],
		    client);
	return DR_SUCCESS;
}

void dr_client_iterator_next(dr_client_iterator_t *iter, client_id_t *client_id, size_t *client_pri,
			     char *client_path, char *client_options)
{
	dr_config_client_t client = { sizeof(client), 0, 0, client_path, client_options, false };
	dr_client_iterator_next_ex(iter, &client);
	if (client_id)
		*client_id = client.id;
	if (client_pri)
		*client_pri = client.priority;
}

void dr_client_iterator_stop(dr_client_iterator_t *iter)
{
	if (iter)
		file_free(&iter->file);
	free(iter);
}

static dr_config_status_t status_of_nudge(void)
{
	return err.number == ETIMEDOUT ? DR_NUDGE_TIMEOUT : DR_FAILURE;
}

dr_config_status_t dr_nudge_pid(process_id_t process_id, client_id_t client_id, uint64 arg, uint timeout_ms)
{
	if (process_id <= 0)
		return refuse(DR_NUDGE_PID_NOT_FOUND);
	if (!hosted_find(process_id, &process_id, &err))
		return err.number == ESRCH ? DR_NUDGE_PID_NOT_FOUND : DR_NUDGE_PID_NOT_INJECTED;
	return host_nudge(process_id, client_id, arg, timeout_ms, &err) ? DR_SUCCESS : status_of_nudge();
}

static dr_config_status_t nudge_each(const char *name, client_id_t client, uint64 argument, uint timeout_ms,
				     int *count_ret)
{
	int count;
	return nudge_named(name, client, argument, timeout_ms, count_ret ?: &count, &err) ? DR_SUCCESS
											  : status_of_nudge();
}

dr_config_status_t dr_nudge_process(const char *process_name, client_id_t client_id, uint64 arg,
				    uint timeout_ms, int *nudge_count)
{
	return process_name ? nudge_each(process_name, client_id, arg, timeout_ms, nudge_count)
			    : refuse(DR_CONFIG_INVALID_PARAMETER);
}

dr_config_status_t dr_nudge_all(client_id_t client_id, uint64 arg, uint timeout_ms, int *nudge_count)
{
	return nudge_each(NULL, client_id, arg, timeout_ms, nudge_count);
}

dr_config_status_t dr_get_config_dir(bool global, bool alternative_local, char *config_dir,
				     size_t config_dir_sz)
{
	if (!config_dir)
		return refuse(DR_CONFIG_INVALID_PARAMETER);
	scoped_memory char *folder = alternative_local && !global ? config_folder_to_write(false, true, &err)
								  : config_folder_of(global, &err);
	if (!folder)
		return DR_CONFIG_DIR_NOT_FOUND;
	give_text(config_dir, config_dir_sz, folder);
	return strlen(folder) < config_dir_sz ? DR_SUCCESS : refuse(DR_CONFIG_STRING_TOO_LONG);
}

const char *stylet_config_error(void)
{
	return err.message;
}
