import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Properties;

/**
 * Prints so many of Debezium's records as lines, and exits. The arguments are that count and KEY=VALUE settings.
 * With a count of 0, it saves the place of its first records.
 */
public class Drain implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
    private final BufferedOutputStream out = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 18);
    private long missing;

    public static void main(String[] arguments) {
        Drain drain = new Drain();
        drain.missing = Long.parseLong(arguments[0]);
        Properties settings = new Properties();
        for (String argument : List.of(arguments).subList(1, arguments.length)) {
            String[] pair = argument.split("=", 2);
            settings.setProperty(pair[0], pair[1]);
        }
        DebeziumEngine.CompletionCallback fail = (success, message, error) -> {
            System.err.println(message);
            if (error != null) {
                error.printStackTrace();
            }
            Runtime.getRuntime().halt(1);
        };
        DebeziumEngine.create(JsonByteArray.class).using(settings).using(fail).notifying(drain).build().run();
    }

    @Override
    public void handleBatch(
            List<ChangeEvent<byte[], byte[]>> records, DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
            throws InterruptedException {
        try {
            for (ChangeEvent<byte[], byte[]> record : records) {
                out.write(record.value());
                out.write('\n');
            }
            out.flush();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        boolean onlySaves = missing == 0;
        missing -= records.size();
        if (missing <= 0 && !onlySaves) {
            // An orderly shutdown would add to its time.
            Runtime.getRuntime().halt(0);
        }
        if (!records.isEmpty()) {
            committer.markProcessed(records.get(records.size() - 1));
        }
        committer.markBatchFinished();
        if (onlySaves && !records.isEmpty()) {
            Runtime.getRuntime().halt(0);
        }
    }
}
