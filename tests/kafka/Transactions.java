import java.util.Map;
import java.util.Scanner;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes a broker and a topic, and writes each line "PRODUCER commit|abort KEY VALUE" of stdin. */
public class Transactions {
    public static void main(String[] arguments) {
        String topic = arguments[1];
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
            String[] words = lines.nextLine().split(" ", 4);
            Map<String, Object> config =
                    Map.of("bootstrap.servers", arguments[0], "transactional.id", topic + words[0]);
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                producer.initTransactions();
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(topic, words[2], words[3]));
                producer.flush();
                if (words[1].equals("commit")) producer.commitTransaction();
                else producer.abortTransaction();
            }
        }
    }
}
