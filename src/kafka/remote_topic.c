/*
 * A topic that is written to or asked about.
 */
#include "postgres.h"

#include "kafka/remote_topic.h"
#include "util/compat.h"
#include "util/errors.h"

/* Record a broker's refusal as the topic's error, unless it has one.  The text may be NULL. */
void
remote_topic_fail(RemoteTopic *remote, const Client *client, const char *verb,
				  rd_kafka_resp_err_t code, const char *text)
{
	if (remote->error != NULL)
		return;
	remote->error =
		psprintf("could not %s topic \"%s\" on Kafka server \"%s\": %s", verb, remote->topic,
				 client->server_name, foreign_text(text ? text : rd_kafka_err2str(code)));
	if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
		remote->sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE;
	else if (code < RD_KAFKA_RESP_ERR__END || code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
		remote->sqlstate = ERRCODE_CONNECTION_FAILURE;
	else
		remote->sqlstate = ERRCODE_FDW_ERROR;
}

List *
remote_topics_without_error(List *remotes)
{
	List *sound = NIL;

	foreach_ptr(RemoteTopic, remote, remotes)
	{
		if (remote->error == NULL)
			sound = lappend(sound, remote);
	}
	return sound;
}
