#include "cluster/nats/stream.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "cluster/nats/connection.h"

enum { REPLICAS = 3, CONFIRM_US = 2500000, CREATE_MS = 3000 };

/* A question that is asked during an election is never answered, so it is soon asked again. Now and
 * then it is given longer, in case the answers are only slow. */
enum { ASK_MS = 1000, ASK_AGAIN_MS = 250, HASTY_ASKS = 7 };

struct stream {
    struct bus *bus;
    char name[SUBJECT_SIZE], subject[SUBJECT_SIZE], republished[SUBJECT_SIZE];
    natsSubscription *following;
    struct nats_client *follower; /* which has that subscription */
    atomic_bool is_made;          /* as far as asking for a message goes */
    atomic_uint unanswered;       /* questions for the last message, in a row */
};

struct stream *stream_new(struct bus *bus, const char *name)
{
    struct stream *stream = mem_zeroed(1, sizeof *stream);
    stream->bus = bus;
    snprintf(stream->name, SUBJECT_SIZE, "%s-%s", bus->options.cluster, name);
    snprintf(stream->subject, SUBJECT_SIZE, "%s.log.%s", bus->options.cluster, name);
    snprintf(stream->republished, SUBJECT_SIZE, "%s.stored.%s", bus->options.cluster, name);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (stream)
        stream_unfollow(stream);
    free(stream);
}

const char *stream_name(const struct stream *stream)
{
    return stream->name;
}

size_t stream_part_bytes(struct stream *stream)
{
    return bus_part_bytes(stream->bus);
}

static enum status stream_error(const struct stream *stream, natsStatus status, jsErrCode code,
                                struct error *err)
{
    error_set(err, ST_UNAVAILABLE, "could not use the stream %s: %s", stream->name,
              status == NATS_NO_RESPONDERS ? "JetStream is not running"
                                           : natsStatus_GetText(status));
    return code ? error_hint(err, "JetStream's error is %d.", (int)code) : ST_UNAVAILABLE;
}

static enum status create(struct stream *stream, jsCtx *jetstream, struct error *err)
{
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = stream->name;
    config.Subjects = (const char *[]){stream->subject};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Discard = js_DiscardNew;
    config.Replicas = REPLICAS;
    config.AllowDirect = true;
    config.RePublish = &(jsRePublish){stream->subject, stream->republished, false};
    jsOptions waiting;
    jsOptions_Init(&waiting);
    waiting.Wait = CREATE_MS;
    jsErrCode code = 0;
    natsStatus status = js_AddStream(NULL, jetstream, &config, &waiting, &code);
    if (code == JSStreamReplicasNotSupportedErr && strchr(stream->bus->options.urls, ',')) {
        /* Each would get a cluster of its own. */
        error_set(err, ST_BAD_REQUEST,
                  "--nats names several servers, but they are not one cluster");
        return error_hint(err, "Give each server a cluster block with routes to the others.");
    }
    if (code == JSClusterNoPeersErr)
        return error_set(err, ST_UNAVAILABLE,
                         "could not make the stream %s: JetStream has fewer than three servers "
                         "with room for it; if all are up, restart the one that /jsz leaves out",
                         stream->name);
    if (code == JSStreamReplicasNotSupportedErr) {
        config.Replicas = 1;
        status = js_AddStream(NULL, jetstream, &config, &waiting, &code);
    }
    return status ? stream_error(stream, status, code, err) : ST_OK;
}

static void take(natsMsg *from, uint64_t seq, struct stream_message *message)
{
    message->seq = seq;
    message->body.len = 0;
    if (from)
        buffer_add(&message->body, bytes_of_message(from));
    natsMsg_Destroy(from);
}

/* A lone server has been seen to crash when asked for a message of a stream that it was still
 * making. Only a message shows that it has finished, and until then the stream is empty. */
static enum status make_sure(struct stream *stream, jsCtx *jetstream, jsOptions *waiting,
                             struct error *err)
{
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetStreamInfo(&info, jetstream, stream->name, waiting, &code);
    if (code == JSStreamNotFoundErr) {
        if (create(stream, jetstream, err) != ST_OK)
            return err->status;
        status = js_GetStreamInfo(&info, jetstream, stream->name, NULL, &code);
    }
    if (status)
        return stream_error(stream, status, code, err);
    stream->is_made = info->State.LastSeq || info->Config->Replicas > 1;
    jsStreamInfo_Destroy(info);
    return ST_OK;
}

static enum status ask_for_last(struct stream *stream, jsCtx *jetstream,
                                struct stream_message *message, struct error *err)
{
    natsMsg *last = NULL;
    jsErrCode code = 0;
    jsOptions waiting;
    jsOptions_Init(&waiting);
    waiting.Wait = stream->unanswered++ % (HASTY_ASKS + 1) ? ASK_AGAIN_MS : ASK_MS;
    if (!stream->is_made && make_sure(stream, jetstream, &waiting, err) != ST_OK)
        return err->status;
    natsStatus status = stream->is_made ? js_GetLastMsg(&last, jetstream, stream->name,
                                                        stream->subject, &waiting, &code)
                                        : NATS_OK;
    if (status) /* the server may have come back without it */
        stream->is_made = false;
    if (status && code != JSNoMessageFoundErr)
        return stream_error(stream, status, code, err);
    stream->unanswered = 0;
    take(last, last ? natsMsg_GetSequence(last) : 0, message);
    return ST_OK;
}

enum status stream_last(struct stream *stream, struct stream_message *message, struct error *err)
{
    struct nats_client *client = client_hold(stream->bus);
    enum status st = ask_for_last(stream, client->jetstream, message, err);
    client_release(client);
    return st;
}

enum status stream_read(struct stream *stream, uint64_t seq, struct stream_message *message,
                        struct error *err)
{
    natsMsg *found = NULL;
    jsDirectGetMsgOptions wanted = {.Sequence = seq, .NextBySubject = stream->subject};
    struct nats_client *client = client_hold(stream->bus);
    natsStatus status = js_DirectGetMsg(&found, client->jetstream, stream->name, NULL, &wanted);
    client_release(client);
    if (status)
        return stream_error(stream, status, 0, err);
    take(found, natsMsg_GetSequence(found), message);
    return ST_OK;
}

bool stream_follow(struct stream *stream, int64_t timeout_ms, struct stream_message *message)
{
    natsStatus status = NATS_OK;
    natsMsg *heard = NULL;
    const char *seq = "0";
    if (!stream->follower) {
        stream->follower = client_hold(stream->bus);
        status = natsConnection_SubscribeSync(&stream->following, stream->follower->connection,
                                              stream->republished);
    }
    if (!status)
        status = natsSubscription_NextMsg(&heard, stream->following, timeout_ms);
    if (status && !natsSubscription_IsValid(stream->following)) /* its client was closed */
        stream_unfollow(stream);
    if (status && status != NATS_TIMEOUT) /* it would fail at once again */
        usleep((useconds_t)(1000 * timeout_ms));
    if (status)
        return false;
    natsMsgHeader_Get(heard, JSSequence, &seq);
    take(heard, strtoull(seq ? seq : "0", NULL, 10), message);
    return true;
}

void stream_unfollow(struct stream *stream)
{
    client_unsubscribe(stream->follower, stream->following);
    client_release(stream->follower);
    stream->follower = NULL;
    stream->following = NULL;
}

/* To the stream-wide fence 0 means "anything". The subject's is unsafe on a replicated stream, but
 * for 0, which means that it is empty. */
struct flight *stream_offer(struct stream *stream, uint64_t last_seq, struct bytes body)
{
    struct flight *flight = flight_new(stream->bus, true);
    char expected[24];
    snprintf(expected, sizeof expected, "%" PRIu64, last_seq);
    const char *fence =
        last_seq ? "Nats-Expected-Last-Sequence" : "Nats-Expected-Last-Subject-Sequence";
    flight_note_sent(flight, stream->bus->is_unsynced
                                 ? NATS_CONNECTION_DISCONNECTED
                                 : bus_publish(stream->bus, stream->subject, flight->inbox, body,
                                               fence, expected));
    return flight;
}

bool stream_can_confirm(struct flight *flight, int64_t until_us)
{
    return flight_ends_by(flight, CONFIRM_US, until_us);
}

enum status stream_confirm(struct flight *flight, uint64_t last_seq, struct error *err)
{
    flight_await(flight, CONFIRM_US);
    json_t *answer = json_loadb(buffer_text(&flight->reply), flight->reply.len, 0, NULL);
    const json_t *refusal = json_object_get(answer, "error");
    enum status st = ST_OK;
    if (refusal)
        st = error_set(
            err,
            json_integer_value(json_object_get(refusal, "err_code")) == JSStreamWrongLastSequenceErr
                ? ST_CONFLICT
                : ST_UNAVAILABLE,
            "its stream said: %.*s",
            BYTES_ARGS(bytes_of(json_string_value(json_object_get(refusal, "description")))));
    else if (!answer)
        st = error_set(err, ST_UNAVAILABLE, "its stream did not answer");
    else if ((uint64_t)json_integer_value(json_object_get(answer, "seq")) != last_seq + 1)
        st = error_set(err, ST_UNAVAILABLE, "its stream put a message out of turn");
    json_decref(answer);
    flight_free(flight);
    return st;
}

enum status stream_trim(struct stream *stream, uint64_t seq, struct error *err)
{
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = CREATE_MS;
    options.Stream.Purge.Sequence = seq;
    jsErrCode code = 0;
    struct nats_client *client = client_hold(stream->bus);
    /* Up to sequence 1 the server would take it to mean everything. */
    natsStatus status =
        seq > 1 ? js_PurgeStream(client->jetstream, stream->name, &options, &code) : NATS_OK;
    client_release(client);
    return status ? stream_error(stream, status, code, err) : ST_OK;
}

enum status stream_delete(struct stream *stream, struct error *err)
{
    jsErrCode code = 0;
    struct nats_client *client = client_hold(stream->bus);
    natsStatus status = js_DeleteStream(client->jetstream, stream->name, NULL, &code);
    client_release(client);
    return status && code != JSStreamNotFoundErr ? stream_error(stream, status, code, err) : ST_OK;
}
