/*
 * Run librdkafka's embedded broker on loopback: print its address, and serve until told to end.
 */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <unistd.h>

int
main(void)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_mock_cluster_t *cluster;
	rd_kafka_t *host;
	char why[300] = "could not start the broker";

	rd_kafka_conf_set_log_cb(conf, NULL);
	host = rd_kafka_new(RD_KAFKA_PRODUCER, conf, why, sizeof(why));
	if (host == NULL || (cluster = rd_kafka_mock_cluster_new(host, 1)) == NULL)
	{
		(void) fprintf(stderr, "%s\n", why);
		return 1;
	}
	(void) puts(rd_kafka_mock_cluster_bootstraps(cluster));
	(void) fflush(stdout);
	pause();
	return 0;
}
