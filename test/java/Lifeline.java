import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;

/**
 * Lifeline CLASS [ARGUMENT ...]: run a class until standard input ends, so that a server cannot
 * outlive the test that started it.
 */
public class Lifeline {
    public static void main(String[] args) throws Exception {
        Thread watcher = new Thread(Lifeline::haltAtEndOfInput);
        watcher.setDaemon(true);
        watcher.start();

        Object arguments = Arrays.copyOfRange(args, 1, args.length);
        Class.forName(args[0]).getMethod("main", String[].class).invoke(null, arguments);
    }

    private static void haltAtEndOfInput() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }
}
