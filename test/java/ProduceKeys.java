import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * ProduceKeys SERVERS TOPIC HEX-KEY ...: send each key with the value "java", and print the
 * partition that Java's default partitioner chose for it.
 */
public class ProduceKeys {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "linger.ms", 0);
        var bytes = new ByteArraySerializer();

        try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
            for (int i = 2; i < args.length; i++) {
                byte[] key = HexFormat.of().parseHex(args[i]);
                var record = new ProducerRecord<>(args[1], key, "java".getBytes());
                System.out.println(producer.send(record).get().partition());
            }
        }
    }
}
