// Each command takes the arguments from its name on, and returns the status to exit with.
#pragma once

int command_record(int count, char **arguments);
int command_profile(int count, char **arguments);
int command_run(int count, char **arguments);
int command_leaks(int count, char **arguments);
int command_list(int count, char **arguments);
int command_trace(int count, char **arguments);
int command_latency(int count, char **arguments);
int command_watch(int count, char **arguments);
int command_info(int count, char **arguments);
int command_report(int count, char **arguments);
int command_replay(int count, char **arguments);
int command_export(int count, char **arguments);
int command_service(int count, char **arguments);
int command_exec(int count, char **arguments);
int command_nudge(int count, char **arguments);
int command_ps(int count, char **arguments);
int command_detach(int count, char **arguments);
int command_doctor(int count, char **arguments);
