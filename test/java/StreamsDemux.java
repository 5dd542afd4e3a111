import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * StreamsDemux SERVERS PREFIX TOPIC ...: the benchmarks' peer. Kafka Streams passes each message,
 * whose key is "master:store:product", unparsed to the topic PREFIX + store, at least once.
 *
 * <p>It stays paused until it reads a count. It then routes so many messages, and prints the
 * milliseconds from the arrival of the first to the acknowledgement of the last. So starting the
 * JVM and joining the group are never timed, and later rounds find everything warm.
 */
public class StreamsDemux {
    private static final AtomicLong firstArrival = new AtomicLong();
    private static volatile CountDownLatch unacknowledged;

    public static class Counter implements ProducerInterceptor<byte[], byte[]> {
        @Override
        public ProducerRecord<byte[], byte[]> onSend(ProducerRecord<byte[], byte[]> record) {
            return record;
        }

        @Override
        public void onAcknowledgement(RecordMetadata metadata, Exception failure) {
            if (failure != null) {
                fail(failure);
            }
            unacknowledged.countDown();
        }

        @Override
        public void configure(Map<String, ?> settings) {}

        @Override
        public void close() {}
    }

    public static void main(String[] args) throws Exception {
        var builder = new StreamsBuilder();
        builder.<byte[], byte[]>stream(Arrays.asList(args).subList(2, args.length))
                .to((key, value, context) -> args[1] + store(key));

        var streams = new KafkaStreams(builder.build(), settings(args[0]));
        streams.setUncaughtExceptionHandler(StreamsDemux::fail);
        streams.pause();
        streams.start();

        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String count; (count = input.readLine()) != null; ) {
            unacknowledged = new CountDownLatch(Integer.parseInt(count));
            firstArrival.set(0);
            streams.resume();
            unacknowledged.await();
            long nanoseconds = System.nanoTime() - firstArrival.get();
            streams.pause();
            Thread.sleep(500); // A thread notices the pause only after its present poll.
            System.out.println(nanoseconds / 1e6);
        }
        Runtime.getRuntime().halt(0);
    }

    private static String store(byte[] key) {
        if (firstArrival.get() == 0) {
            firstArrival.compareAndSet(0, System.nanoTime());
        }
        String text = new String(key, StandardCharsets.ISO_8859_1);
        return text.substring(text.indexOf(':') + 1, text.lastIndexOf(':'));
    }

    private static Properties settings(String servers) {
        var settings = new Properties();
        settings.put("bootstrap.servers", servers);
        settings.put("application.id", "demux");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        // Each has a second thread that sends, and the broker needs cores too.
        int threads = Math.max(1, Runtime.getRuntime().availableProcessors() / 3);
        settings.put("num.stream.threads", threads);
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("consumer.max.partition.fetch.bytes", 8 << 20);
        settings.put("consumer.receive.buffer.bytes", -1);
        settings.put("producer.interceptor.classes", Counter.class.getName());
        settings.put("producer.linger.ms", 100);
        settings.put("producer.batch.size", 32 << 10);
        settings.put("producer.buffer.memory", 256 << 20);
        settings.put("producer.max.request.size", 16 << 20);
        settings.put("producer.send.buffer.bytes", -1);
        // Each new topic costs a request for metadata, and by default a pause before it.
        settings.put("producer.retry.backoff.ms", 1);
        settings.put("producer.metadata.max.age.ms", 3_600_000);
        settings.put("producer.metadata.max.idle.ms", 3_600_000);
        return settings;
    }

    private static <T> T fail(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
        return null;
    }
}
