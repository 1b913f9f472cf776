#include "cli/commands.h"

/* In the order that help lists them. */
/* clang-format off */
const struct command *const commands[] = {
    &serve_command,
    &import_command,
    &imports_command,
    &imports_show_command,
    &imports_undo_command,
    &template_command,
    &export_command,
    &history_command,
    &report_command,
    &report_rules_command,
    &sql_command,
    &index_create_command,
    &index_list_command,
    &index_rebuild_command,
    &index_drop_command,
    &shards_command,
    &shards_split_command,
    &shards_compact_command,
    &shards_compression_command,
    &check_command,
    &backup_command,
    &restore_command,
    &hospital_list_command,
    &hospital_add_command,
    &hospital_alias_command,
    &hospital_unalias_command,
    &hospital_join_command,
    &hospital_unjoin_command,
    &token_create_command,
    &token_list_command,
    &token_revoke_command,
    NULL,
};
/* clang-format on */
