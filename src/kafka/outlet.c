/*
 * A topic that is written to.
 */
#include "postgres.h"

#include "kafka/outlet.h"
#include "util/compat.h"
#include "util/errors.h"

/* Note what a broker has said of the topic, unless it is in trouble already.  text may be NULL. */
void
outlet_refuse(Outlet *outlet, const Client *client, const char *verb, rd_kafka_resp_err_t code,
			  const char *text)
{
	if (outlet->trouble != NULL)
		return;
	outlet->trouble =
		psprintf("could not %s topic \"%s\" on Kafka server \"%s\": %s", verb, outlet->topic,
				 client->server_name, foreign_text(text ? text : rd_kafka_err2str(code)));
	if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
		outlet->sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE;
	else if (code < RD_KAFKA_RESP_ERR__END || code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
		outlet->sqlstate = ERRCODE_CONNECTION_FAILURE;
	else
		outlet->sqlstate = ERRCODE_FDW_ERROR;
}

List *
outlets_without_trouble(List *outlets)
{
	List *sound = NIL;

	foreach_ptr(Outlet, outlet, outlets)
	{
		if (outlet->trouble == NULL)
			sound = lappend(sound, outlet);
	}
	return sound;
}
