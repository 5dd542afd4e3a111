/**
 * Broker PROPERTIES [FORMAT-OPTION ...]: run Apache Kafka. With options, format its storage first;
 * doing that here saves starting a second JVM.
 */
public class Broker {
    public static void main(String[] args) throws Exception {
        if (args.length > 1) {
            String[] format = new String[args.length + 2];
            format[0] = "format";
            format[1] = "--config";
            System.arraycopy(args, 0, format, 2, args.length);
            if (kafka.tools.StorageTool.execute(format, System.out) != 0) {
                System.exit(1);
            }
        }
        kafka.Kafka.main(new String[] {args[0]});
    }
}
