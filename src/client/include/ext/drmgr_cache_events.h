// drmgr's forms of the events in dr_cache_events.h. drmgr.h includes this.
#pragma once

#include "drmgr.h"

DR_API bool drmgr_register_filter_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_register_filter_syscall_event_user_data(bool (*func)(void *drcontext, int sysnum,
								       void *user_data),
							  drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_filter_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_unregister_filter_syscall_event_user_data(bool (*func)(void *drcontext, int sysnum,
									 void *user_data));

DR_API bool drmgr_register_pre_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_register_pre_syscall_event_ex(bool (*func)(void *drcontext, int sysnum),
						drmgr_priority_t *priority);
DR_API bool drmgr_register_pre_syscall_event_user_data(bool (*func)(void *drcontext, int sysnum,
								    void *user_data),
						       drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_pre_syscall_event(bool (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_unregister_pre_syscall_event_user_data(bool (*func)(void *drcontext, int sysnum,
								      void *user_data));

DR_API bool drmgr_register_post_syscall_event(void (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_register_post_syscall_event_ex(void (*func)(void *drcontext, int sysnum),
						 drmgr_priority_t *priority);
DR_API bool drmgr_register_post_syscall_event_user_data(void (*func)(void *drcontext, int sysnum,
								     void *user_data),
							drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_post_syscall_event(void (*func)(void *drcontext, int sysnum));
DR_API bool drmgr_unregister_post_syscall_event_user_data(void (*func)(void *drcontext, int sysnum,
								       void *user_data));

DR_API bool drmgr_register_signal_event(dr_signal_action_t (*func)(void *drcontext, dr_siginfo_t *siginfo));
DR_API bool drmgr_register_signal_event_ex(dr_signal_action_t (*func)(void *drcontext, dr_siginfo_t *siginfo),
					   drmgr_priority_t *priority);
DR_API bool drmgr_register_signal_event_user_data(dr_signal_action_t (*func)(void *drcontext,
									     dr_siginfo_t *siginfo,
									     void *user_data),
						  drmgr_priority_t *priority, void *user_data);
DR_API bool drmgr_unregister_signal_event(dr_signal_action_t (*func)(void *drcontext, dr_siginfo_t *siginfo));
DR_API bool drmgr_unregister_signal_event_user_data(dr_signal_action_t (*func)(void *drcontext,
									       dr_siginfo_t *siginfo,
									       void *user_data));

DR_API bool drmgr_register_kernel_xfer_event(void (*func)(void *drcontext,
							  const dr_kernel_xfer_info_t *info));
DR_API bool drmgr_register_kernel_xfer_event_ex(void (*func)(void *drcontext,
							     const dr_kernel_xfer_info_t *info),
						drmgr_priority_t *priority);
DR_API bool drmgr_unregister_kernel_xfer_event(void (*func)(void *drcontext,
							    const dr_kernel_xfer_info_t *info));

DR_API bool drmgr_register_restore_state_event(void (*func)(void *drcontext, void *tag,
							    dr_mcontext_t *mcontext, bool restore_memory,
							    bool app_code_consistent));
DR_API bool drmgr_unregister_restore_state_event(void (*func)(void *drcontext, void *tag,
							      dr_mcontext_t *mcontext, bool restore_memory,
							      bool app_code_consistent));

DR_API bool drmgr_register_restore_state_ex_event(bool (*func)(void *drcontext, bool restore_memory,
							       dr_restore_state_info_t *info));
DR_API bool drmgr_register_restore_state_ex_event_ex(bool (*func)(void *drcontext, bool restore_memory,
								  dr_restore_state_info_t *info),
						     drmgr_priority_t *priority);
DR_API bool drmgr_unregister_restore_state_ex_event(bool (*func)(void *drcontext, bool restore_memory,
								 dr_restore_state_info_t *info));
