#include "cluster/replication/message.h"

#include "base/decoder.h"

enum { HEAD_MAX_BYTES = 512 };

void message_write(struct vault *vault, const char *stream, const struct message_head *head,
                   struct bytes part, struct buffer *out)
{
    struct buffer plain = {0};
    buffer_add_byte(&plain, (uint8_t)head->kind);
    buffer_add_byte(&plain, head->wipes);
    buffer_add_varint(&plain, head->seq);
    buffer_add_varint(&plain, head->part);
    buffer_add_be(&plain, head->key_check, 4);
    buffer_add_be(&plain, head->epoch, 8);
    buffer_add_be(&plain, head->before.epoch, 8);
    buffer_add_varint(&plain, head->before.number);
    buffer_add_sized(&plain, bytes_of(head->node.text));
    buffer_add_sized(&plain, bytes_of(head->successor.text));
    buffer_add_byte(out, PEERS_PROTOCOL);
    buffer_add_varint(out, plain.len + VAULT_SEAL_OVERHEAD);
    vault_seal(vault, bytes_of(stream), buffer_bytes(&plain), out);
    buffer_add(out, part);
    buffer_free(&plain);
}

bool message_read(struct vault *vault, const char *stream, struct bytes message,
                  struct message_head *head, struct bytes *part)
{
    struct decoder in = decoder_of(message);
    bool is_ours = decode_be(&in, 1) == PEERS_PROTOCOL;
    struct bytes sealed = decode_sized(&in);
    uint8_t room[HEAD_MAX_BYTES];
    struct bytes plain;
    *part = decode_rest(&in);
    if (!is_ours || sealed.len > sizeof room ||
        vault_unseal(vault, bytes_of(stream), sealed, room, &plain, &(struct error){0}) != ST_OK)
        return false;
    in = decoder_of(plain);
    head->kind = (enum message_kind)decode_be(&in, 1);
    head->wipes = decode_be(&in, 1);
    head->seq = decode_varint(&in);
    head->part = (uint32_t)decode_varint(&in);
    head->key_check = (uint32_t)decode_be(&in, 4);
    head->epoch = decode_be(&in, 8);
    head->before.epoch = decode_be(&in, 8);
    head->before.number = decode_varint(&in);
    head->node = node_name_of(decode_sized(&in));
    head->successor = node_name_of(decode_sized(&in));
    return !in.failed && head->kind <= MESSAGE_SEAL;
}
