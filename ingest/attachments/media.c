#include "ingest/attachments/media.h"

#include "base/words.h"
#include "ingest/attachments/pdf.h"

enum { STEPS_MAX = 256, MS_PER_S = 1000 };

static bool peek(const struct input *input, uint64_t offset, uint8_t *out, size_t size)
{
    struct error ignored;
    return offset <= input->size_bytes && size <= input->size_bytes - offset &&
           input_read(input, out, size, offset, &ignored) == ST_OK;
}

static bool is_tag(const uint8_t *at, const char *tag)
{
    return !memcmp(at, tag, strlen(tag));
}

/* Segments are FF, a marker and a length. A start of frame has the size. */
static void measure_jpeg(const struct input *input, struct media *media)
{
    uint8_t segment[9];
    uint64_t at = 2;
    for (int step = 0;
         step < STEPS_MAX && peek(input, at, segment, sizeof segment) && segment[0] == 0xFF;
         step++) {
        uint8_t marker = segment[1];
        if (marker >> 4 == 0xC && marker != 0xC4 && marker != 0xC8 && marker != 0xCC) {
            media->height = be_get(segment + 5, 2);
            media->width = be_get(segment + 7, 2);
            return;
        }
        at += marker == 0xFF ? 1 : 2 + be_get(segment + 2, 2);
    }
}

/* Chunks are a tag and a length. A recorder that streams leaves the data's length too large. */
static void measure_wav(const struct input *input, struct media *media)
{
    uint8_t chunk[8];
    uint8_t rate[4] = {0}; /* in bytes */
    uint64_t at = 12;
    for (int step = 0; step < STEPS_MAX && peek(input, at, chunk, sizeof chunk); step++) {
        uint64_t size = little_endian_at(bytes_at(chunk, sizeof chunk), 4, 4);
        at += sizeof chunk;
        if (is_tag(chunk, "fmt ") && !peek(input, at + 8, rate, sizeof rate))
            return;
        uint64_t per_second = little_endian_at(bytes_at(rate, sizeof rate), 0, 4);
        if (is_tag(chunk, "data") && per_second) {
            media->duration_ms = MIN(size, input->size_bytes - at) * MS_PER_S / per_second;
            return;
        }
        at += size + size % 2;
    }
}

/* Version 1 of a movie's header has wider times. */
static void read_movie_header(const struct input *input, uint64_t at, struct media *media)
{
    uint8_t header[32];
    if (!peek(input, at, header, sizeof header))
        return;
    size_t width = header[0] ? 8 : 4;
    uint64_t per_second = be_get(header + 4 + 2 * width, 4);
    uint64_t ticks = be_get(header + 8 + 2 * width, width);
    if (per_second && ticks != UINT32_MAX && ticks < UINT64_MAX / MS_PER_S)
        media->duration_ms = ticks * MS_PER_S / per_second;
}

/* Boxes are a length and a tag. Entering one is stepping over only its heading. A track's header
 * ends with its width and height, each with 16 bits of fraction. */
static void measure_movie(const struct input *input, struct media *media)
{
    uint8_t box[16];
    uint64_t at = 0;
    for (int step = 0; step < STEPS_MAX && peek(input, at, box, sizeof box); step++) {
        size_t heading = be_get(box, 4) == 1 ? 16 : 8;
        uint64_t size = heading == 16 ? be_get(box + 8, 8) : be_get(box, 4);
        uint8_t frame[8];
        if (size < heading || size > input->size_bytes - at)
            return;
        if (is_tag(box + 4, "mvhd"))
            read_movie_header(input, at + heading, media);
        if (is_tag(box + 4, "tkhd") && !media->width &&
            peek(input, at + size - sizeof frame, frame, sizeof frame)) {
            media->width = be_get(frame, 2);
            media->height = be_get(frame + 4, 2);
        }
        at += is_tag(box + 4, "moov") || is_tag(box + 4, "trak") ? heading : size;
    }
}

struct media media_measure(const struct input *input)
{
    struct media media = {0};
    uint8_t head[24];
    if (!peek(input, 0, head, sizeof head))
        return media;
    if (is_tag(head, "%PDF-")) {
        media = (struct media){"application/pdf", .pages = pdf_count_pages(input)};
    } else if (is_tag(head, "\x89PNG\r\n\x1a\n") && is_tag(head + 12, "IHDR")) {
        media = (struct media){"image/png", .width = be_get(head + 16, 4),
                               .height = be_get(head + 20, 4)};
    } else if (is_tag(head, "GIF87a") || is_tag(head, "GIF89a")) {
        struct bytes size = bytes_at(head + 6, 4);
        media = (struct media){"image/gif", .width = little_endian_at(size, 0, 2),
                               .height = little_endian_at(size, 2, 2)};
    } else if (is_tag(head, "\xFF\xD8\xFF")) {
        media.type = "image/jpeg";
        measure_jpeg(input, &media);
    } else if (is_tag(head, "RIFF") && is_tag(head + 8, "WAVE")) {
        media.type = "audio/wav";
        measure_wav(input, &media);
    } else if (is_tag(head + 4, "ftyp")) {
        /* Some still pictures and other kinds of film use the same boxes. */
        measure_movie(input, &media);
        if (is_tag(head + 8, "qt  "))
            media.type = "video/quicktime";
        else if (words_find("iso mp4 avc M4A M4V", bytes_at(head + 8, 3), NULL) &&
                 media.duration_ms)
            media.type = media.width ? "video/mp4" : "audio/mp4";
    }
    return media;
}
