import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Kafka Streams at its leanest: the Processor API in place of a windowed join, a store in memory in place of
 * RocksDB, and a streaming parser that stops at the one field it needs. The changelog makes the store durable.
 */
public class Join implements Processor<Bytes, byte[], Void, Void> {
    private static final JsonFactory JSON = new JsonFactory();
    private static final CountDownLatch DONE = new CountDownLatch(1);
    // Only the one stream thread writes to these.
    private static final long[] CELLS = new long[4];
    private static long left;

    private KeyValueStore<Bytes, byte[]> waiting;

    @Override
    public void init(ProcessorContext<Void, Void> context) {
        waiting = context.getStateStore("waiting");
    }

    @Override
    public void process(Record<Bytes, byte[]> event) {
        int part = partOfCell(event.value());
        byte[] partner = waiting.get(event.key());
        if (partner == null) {
            waiting.put(event.key(), new byte[] {(byte) part});
        } else {
            waiting.put(event.key(), null);
            CELLS[part + partner[0]]++;
        }
        if (--left == 0) {
            DONE.countDown();
        }
    }

    /** Each side gives its part of the cell's index, so it does not matter which comes first. */
    private static int partOfCell(byte[] message) {
        try (JsonParser parser = JSON.createParser(message)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
                parser.nextToken();
                if (name.equals("prediction")) {
                    return parser.getIntValue();
                }
                if (name.equals("label")) {
                    return 2 * parser.getIntValue();
                }
            }
            throw new IOException("neither a prediction nor an outcome");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        left = Long.parseLong(arguments[3]);
        var keys = Serdes.Bytes();
        var values = Serdes.ByteArray();
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("waiting"), keys, values);
        var topology = new Topology()
            .addSource("events", keys.deserializer(), values.deserializer(), arguments[1], arguments[2])
            .addProcessor("join", Join::new, "events")
            .addStateStore(store, "join");

        var settings = new Properties();
        settings.put("application.id", "streams-" + UUID.randomUUID());
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", "state");
        settings.put("commit.interval.ms", 5_000);
        settings.put("consumer.max.poll.records", 5_000);
        settings.put("consumer.receive.buffer.bytes", 1 << 20);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("producer.batch.size", 256 << 10);

        try (var streams = new KafkaStreams(topology, settings)) {
            streams.setStateListener((state, before) -> {
                if (state == KafkaStreams.State.ERROR) {
                    DONE.countDown();
                }
            });
            streams.start();
            DONE.await();
        }
        System.out.println(Arrays.toString(CELLS));
    }
}
