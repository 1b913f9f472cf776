#include "cli/webhook.h"

#include <curl/curl.h>

#include "base/memory.h"
#include "base/words.h"
#include "cli/locale.h"
#include "cli/remote.h"

enum { TIMEOUT_S = 10 };

bool webhook_is_address(const char *address)
{
    CURLU *url = mem_checked(curl_url());
    char *scheme = NULL;
    bool valid = curl_url_set(url, CURLUPART_URL, address, 0) == CURLUE_OK &&
                 curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                 words_find("http https", bytes_of(scheme), NULL);
    curl_free(scheme);
    curl_url_cleanup(url);
    return valid;
}

static size_t discard(const char *data, size_t size, size_t count, void *context)
{
    (void)data, (void)context;
    return size * count;
}

static int is_stopping(void *stopping, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return *(const atomic_bool *)stopping;
}

enum status webhook_send(const char *address, struct bytes body, const atomic_bool *stopping,
                         struct error *err)
{
    struct buffer news = {0};
    buffer_add(&news, body);
    locale_json(&news, ".message .hint .text");
    CURL *curl = mem_checked(curl_easy_init());
    struct curl_slist *headers =
        mem_checked(curl_slist_append(NULL, "Content-Type: application/json"));
    remote_set_url(curl, address);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "suifang/" SUIFANG_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)news.len);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, news.data);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopping);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, stopping);

    CURLcode failure = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    buffer_free(&news);
    if (status / 100 == 2)
        return ST_OK;
    if (failure != CURLE_OK)
        return error_set(err, ST_IO, "%s", curl_easy_strerror(failure));
    return error_set(err, ST_IO, "it answered with status %ld", status);
}
