/* commands.h: the command table, and the commands that it names. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H
#include "cli/command.h"

extern const struct command *const commands[]; /* ends with NULL */

/* One line for each file in commands/. */
extern const struct command serve_command;
extern const struct command console_command;
extern const struct command import_command;
extern const struct command imports_command, imports_show_command, imports_undo_command,
    mappings_command, mappings_forget_command;
extern const struct command jobs_command, jobs_show_command, jobs_cancel_command;
extern const struct command export_command, template_command;
extern const struct command hospital_list_command, hospital_add_command, hospital_edit_command,
    hospital_alias_command, hospital_unalias_command, hospital_join_command,
    hospital_unjoin_command, hospital_import_command;
extern const struct command history_command;
extern const struct command record_versions_command, record_restore_command;
extern const struct command audit_command;
extern const struct command erase_command, erase_lift_command, restrict_command,
    restrict_lift_command, withheld_command;
extern const struct command sql_command;
extern const struct command index_create_command, index_list_command, index_rebuild_command,
    index_drop_command;
extern const struct command shards_command, shards_split_command, shards_compact_command,
    shards_compression_command, shards_move_command, shards_drain_command, drain_command;
extern const struct command alerts_command;
extern const struct command check_command;
extern const struct command backup_command, restore_command;
extern const struct command user_add_command, user_list_command, user_edit_command,
    user_disable_command, user_enable_command, user_reset_command, user_policy_command,
    user_sign_in_command, user_password_command, user_second_factor_command, user_sign_out_command,
    user_import_command;
extern const struct command token_create_command, token_list_command, token_revoke_command,
    token_resume_command;
extern const struct command report_command, report_rules_command;
extern const struct command generate_command;
extern const struct command key_new_command;
extern const struct command nats_config_command;
extern const struct command recover_command;
extern const struct command transfers_command, transfers_accept_command, transfers_decline_command,
    reassign_command;
extern const struct command patient_command, patient_edit_command, patient_confirm_command,
    patient_dismiss_command;
extern const struct command merge_command, merge_list_command, merge_undo_command;
extern const struct command attachment_add_command, attachment_list_command, attachment_get_command;
extern const struct command dataset_list_command, dataset_show_command, dataset_load_command;
extern const struct command manual_command, completion_command;
#endif
