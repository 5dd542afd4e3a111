"""kafka_client.py SERVERS: the outside client behind Dlt::Kafka, which describes its calls."""

import sys
import threading
import time
import uuid

from calls import from_bytes, serve, to_bytes
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

TIMEOUT = 120


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            if answer := condition():
                return answer
        except KafkaException:
            if time.monotonic() > deadline:
                raise
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


def results(futures):
    return {key: future.result(TIMEOUT) for key, future in futures.items()}


class Writer:
    """A producer that does not let a failed delivery pass."""

    def __init__(self, settings):
        self.errors = []
        self.producer = Producer(
            {
                "enable.idempotence": True,
                "partitioner": "murmur2_random",
                "sticky.partitioning.linger.ms": 0,
                "message.max.bytes": 64 << 20,
                "linger.ms": 5,
                **settings,
            }
        )

    def send(self, topic, message, places=None, index=None):
        def delivered(error, sent):
            if error:
                self.errors.append(error)
            elif places is not None:
                places[index] = {"partition": sent.partition(), "offset": sent.offset()}

        headers = message.get("headers") or []
        if isinstance(headers, dict):
            headers = sorted(headers.items())
        while len(self.producer) > 50_000:
            self.producer.poll(0.01)
        self.producer.produce(
            message.get("topic", topic),
            key=to_bytes(message.get("key")),
            value=to_bytes(message.get("value")),
            headers=[(name, to_bytes(value)) for name, value in headers],
            partition=int(message.get("partition", -1)),
            timestamp=int(message.get("timestamp", 0)),
            on_delivery=delivered,
        )

    def send_numbered(self, topic, template, number):
        message = dict(template)
        for part in ("key", "value"):
            if message.get(part) is not None:
                message[part] = message[part].replace("#", str(number))
        self.send(topic, message)

    def flush(self):
        left = self.producer.flush(TIMEOUT)
        errors, self.errors = self.errors, []
        if left or errors:
            raise RuntimeError(f"{left} messages are unsent; errors: {errors[:3]}")


class Client:
    def __init__(self, servers):
        self.settings = {
            "bootstrap.servers": servers,
            "log_level": 2,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 100,
            "retry.backoff.ms": 20,
            "retry.backoff.max.ms": 100,
        }
        self.admin = None
        self.writer = None
        self.transaction = None
        self.load = None
        self.member = None

    def connect(self):
        """Wait until the broker leads all its partitions."""
        self.admin = AdminClient(self.settings)
        self.writer = None
        wait_until(lambda: self.admin.list_topics(timeout=1).brokers)
        wait_until(lambda: self.ends() is not None)

    def ends(self, isolation=IsolationLevel.READ_UNCOMMITTED):
        """The end of each partition of all topics, in one request."""
        topics = self.admin.list_topics(timeout=TIMEOUT).topics
        wanted = {
            TopicPartition(name, n): OffsetSpec.latest()
            for name, topic in topics.items()
            for n in topic.partitions
        }
        found = self.admin.list_offsets(wanted, isolation_level=isolation) if wanted else {}
        return {(p.topic, p.partition): end.offset for p, end in results(found).items()}

    def topics(self):
        names = self.admin.list_topics(timeout=TIMEOUT).topics
        return sorted(name for name in names if not name.startswith("__"))

    def partitions(self, topic):
        found = self.admin.list_topics(topic, timeout=TIMEOUT).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return sorted(found.partitions)

    def offsets(self, topic):
        partitions = [TopicPartition(topic, n) for n in self.partitions(topic)]
        first, end = (
            results(self.admin.list_offsets(dict.fromkeys(partitions, spec)))
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        return [{"first": first[p].offset, "end": end[p].offset} for p in partitions]

    def create_topics(self, topics, partitions, config):
        config = {name: str(value) for name, value in config.items()}
        new = [NewTopic(topic, int(partitions), 1, config=config) for topic in topics]
        results(self.admin.create_topics(new, operation_timeout=TIMEOUT / 2))
        wait_until(lambda: self.ends().keys() >= {(topic, 0) for topic in topics})

    def delete_topic(self, topic):
        results(self.admin.delete_topics([topic]))
        wait_until(lambda: topic not in self.topics())
        self.writer = None

    def configure_topic(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        results(self.admin.incremental_alter_configs([resource]))

    def describe_topic(self, topic):
        if topic not in self.topics():
            return None
        resource = ConfigResource("topic", topic)
        config = results(self.admin.describe_configs([resource]))[resource]
        return {
            "partitions": len(self.partitions(topic)),
            "config": {name: entry.value for name, entry in config.items()},
        }

    def add_partitions(self, topic, total):
        results(self.admin.create_partitions([NewPartitions(topic, int(total))]))
        wait_until(lambda: len(self.offsets(topic)) == int(total))
        self.writer = None

    def delete_records(self, topic, partition, before):
        place = TopicPartition(topic, int(partition), int(before))
        results(self.admin.delete_records([place]))

    def forbid(self, topic, operations, kind="topic"):
        def rule(operation, permission):
            return AclBinding(kind, topic, "literal", "User:*", "*", operation, permission)

        old = AclBindingFilter(kind, topic, "literal", None, None, "any", "any")
        rules = [rule("all", "allow")] + [rule(operation, "deny") for operation in operations]
        results(self.admin.delete_acls([old]))
        results(self.admin.create_acls(rules))
        wait_until(lambda: set(self.admin.describe_acls(old).result(TIMEOUT)) == set(rules))

    def group_offsets(self, group):
        # A consumer asks, since the admin client can crash while the group's coordinator starts.
        topics = self.admin.list_topics(timeout=TIMEOUT).topics
        places = [TopicPartition(name, n) for name, t in topics.items() if name[:2] != "__" for n in t.partitions]
        monitor = Consumer(self.settings | {"group.id": group, "enable.auto.commit": False})
        found = wait_until(lambda: monitor.committed(places, TIMEOUT))
        monitor.close()
        return " ".join(sorted(f"{p.topic}:{p.partition}:{p.offset}" for p in found if p.offset >= 0))

    def join_group(self, group, topic):
        self.member = Consumer(self.settings | {"group.id": group, "enable.auto.commit": False})
        self.member.subscribe([topic])
        wait_until(lambda: self.member.poll(0.05) is None and self.member.assignment())

    def leave_group(self):
        self.member.close()

    def current_writer(self):
        if self.transaction:
            return self.transaction
        self.writer = self.writer or Writer(self.settings)
        return self.writer

    def produce(self, topic, messages, settings=None):
        writer = Writer(self.settings | settings) if settings is not None else self.current_writer()
        places = [None] * len(messages)
        for index, message in enumerate(messages):
            writer.send(topic, message, places, index)
        writer.flush()
        return places

    def produce_series(self, topic, first, last, template):
        writer = self.current_writer()
        for number in range(int(first), int(last) + 1):
            writer.send_numbered(topic, template, number)
        writer.flush()

    def begin(self):
        self.transaction = Writer(self.settings | {"transactional.id": str(uuid.uuid4())})
        self.transaction.producer.init_transactions(TIMEOUT)
        self.transaction.producer.begin_transaction()

    def end(self, commit):
        producer, self.transaction = self.transaction.producer, None
        (producer.commit_transaction if commit else producer.abort_transaction)(TIMEOUT)
        # The broker answers before it has marked the partitions.
        wait_until(lambda: self.ends(IsolationLevel.READ_COMMITTED) == self.ends())

    def start_load(self, topic, first, rate, template):
        self.load = Load(Writer(self.settings), topic, int(first), float(rate), template)
        self.load.start()

    def stop_load(self):
        self.load.stopping.set()
        self.load.join()
        self.load.writer.flush()
        return self.load.next - 1

    def consume(self, topic):
        consumer = Consumer(
            self.settings
            | {
                "group.id": "unused",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,
            }
        )
        unfinished = set(self.partitions(topic))
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unfinished])
        messages = []
        while unfinished:
            message = consumer.poll(TIMEOUT)
            if message is None:
                raise TimeoutError
            if not message.error():
                messages.append(describe(message))
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise KafkaException(message.error())
        consumer.close()
        return sorted(messages, key=lambda m: (m["partition"], m["offset"]))


class Load(threading.Thread):
    """Sends numbered messages at a steady rate."""

    def __init__(self, writer, topic, first, rate, template):
        super().__init__()
        self.writer, self.topic, self.rate, self.template = writer, topic, rate, template
        self.next = first
        self.stopping = threading.Event()

    def run(self):
        first, started = self.next, time.monotonic()
        while not self.stopping.wait(0.01):
            while self.next - first < (time.monotonic() - started) * self.rate:
                self.writer.send_numbered(self.topic, self.template, self.next)
                self.next += 1
            self.writer.producer.poll(0)


def describe(message):
    return {
        "partition": message.partition(),
        "offset": message.offset(),
        "timestamp": message.timestamp()[1],
        "key": from_bytes(message.key()),
        "value": from_bytes(message.value()),
        "headers": {name: from_bytes(value) for name, value in message.headers() or []},
    }


if __name__ == "__main__":
    serve(Client(sys.argv[1]))
